#include "pack/opening.h"

#include "ckpt/url.h"
#include "io/foreign_files.h"
#include "io/read_ahead.h"
#include "pack/base_search.h"
#include "pack/packed_file.h"
#include "remote/remote.h"

namespace ckpt::packs {

namespace fs = std::filesystem;

std::optional<Place> place_of(const fs::path& path) {
  if (is_url(path)) {
    // By its name, since this is asked of every input, and looking takes a request.
    constexpr std::string_view ending = ".ckpack";
    const std::optional<NestedUrl> nested = split_url_after(path, {&ending, 1});
    const Candidate outer = nested ? candidate_at(nested->outer) : Candidate();
    if (!outer.file || !is_pack_file(*outer.file, outer.head)) return std::nullopt;
    return Place{outer.file, nested->inside};
  }
  std::error_code ignored;
  fs::path outer = path;
  while (outer.has_relative_path() && !fs::exists(outer, ignored)) outer = outer.parent_path();
  if (!fs::is_regular_file(outer, ignored)) return std::nullopt;
  const InputFilePtr file = open_file(outer);
  if (!is_pack_file(*file, file->head(magic.size()))) return std::nullopt;
  const std::string inside = (path.lexically_relative(outer) / "").lexically_normal().parent_path().string();
  return Place{file, inside == "." ? "" : inside};
}

Place required_place(const fs::path& path) {
  if (std::optional<Place> place = place_of(path)) return std::move(*place);
  const Candidate found = candidate_at(path);  // says so if nothing is there
  if (found.file && is_pack_file(*found.file, found.head)) return {found.file, ""};
  throw Error(found.path, "it is no pack", Hint{"name a file that `ckpt pack` wrote"});
}

ArchivePtr open_archive(const InputFilePtr& file, const fs::path& base) {
  Index index = read_index(*file);
  std::vector<InputFilePtr> bases = find_base(file->path(), index.contents.base, base);
  return std::make_shared<Archive>(file, std::move(index), std::move(bases));
}

Candidate candidate_inside(const ArchivePtr& archive, const std::string& inside) {
  const Contents& contents = archive->contents();
  const fs::path& path = archive->file().path();
  std::map<std::string, StoragePtr> files;
  for (const Entry& entry : contents.entries) {
    const Entry& real = entry.kind == Entry::Kind::link ? contents.entries[entry.target] : entry;
    if (real.is_file()) files.emplace(entry.name, packed_file(archive, real));
  }
  if (inside.empty() && contents.is_one_file()) {
    const auto file = std::make_shared<InputFile>(path, files.begin()->second);
    return {path, file, peek(*file, 0, head_bytes), folder_of_files(path, std::move(files))};
  }
  const InputFolderPtr folder = folder_of_files(path, std::move(files));
  const std::string name = inside.empty() ? contents.main : followed(contents, inside);
  if (!name.empty() && !folder->has(name))
    throw Error(path / inside, "the pack has no such file", Hint{"`ckpt unpack --dry-run` lists its files"});
  return candidate_in(folder, name);
}

std::string followed(const Contents& contents, const std::string& name) {
  for (const Entry& entry : contents.entries) {
    if (entry.kind == Entry::Kind::link && (name + '/').starts_with(entry.name + '/'))
      return contents.entries[entry.target].name + name.substr(entry.name.size());
  }
  return name;
}

Candidate unpacked_candidate(const fs::path& path) {
  const std::optional<Place> place = place_of(path);
  return place ? candidate_inside(open_archive(place->pack), place->inside) : candidate_at(path);
}

}  // namespace ckpt::packs
