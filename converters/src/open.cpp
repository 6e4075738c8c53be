#include <array>

#include "archive/archive.h"
#include "ckpt/url.h"
#include "ckpt/warning.h"
#include "container/format.h"
#include "converters/pack.h"
#include "folder/file_roles.h"
#include "folder/folder.h"
#include "io/foreign_files.h"
#include "io/read_ahead.h"
#include "pack/pack_format.h"
#include "remote/remote.h"
#include "shards/shards.h"
#include "support/strings.h"
#include "torch/torch_file.h"

namespace ckpt {
namespace {

/// A path whose start is a file, and whose rest lies inside that.
struct NestedPath {
  Candidate outer;
  std::string inside;
};

NestedPath nested_path(const std::filesystem::path& path) {
  if (is_url(path)) {
    static constexpr auto endings =
        std::to_array<std::string_view>({".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".zip", ".nemo"});
    const std::optional<NestedUrl> nested = split_url_after(path, endings);
    if (!nested || nested->inside.empty()) return {candidate_at(path)};
    Candidate outer = candidate_at(nested->outer);
    return outer.file ? NestedPath{std::move(outer), nested->inside} : NestedPath{candidate_at(path)};
  }
  std::error_code ignored;
  std::filesystem::path outer = path;
  while (outer.has_relative_path() && !exists(outer, ignored)) outer = outer.parent_path();
  if (outer == path || !is_regular_file(outer, ignored)) return {candidate_at(path)};
  const std::string inside = (path.lexically_relative(outer) / "").lexically_normal().parent_path().string();
  return {candidate_at(outer), inside == "." ? "" : inside};
}

/// transformers takes `ORG/NAME` for a model on the Hub, but no network is touched for a local path.
void refuse_bare_hub_name(const std::filesystem::path& path) {
  const std::vector<std::string_view> parts = split(path.native(), "/");
  std::error_code ignored;
  if (path.is_absolute() || parts.size() < 2 || std::filesystem::exists(parts.front(), ignored)) return;
  const bool is_link = parts.front() == "huggingface.co";
  if (is_link || (parts.size() == 2 && !may_hold_tensors(std::string(parts.back()))))
    throw Error(
        path, "cannot open it: No such file or directory",
        Hint{std::string("for a model on the Hub, put ") + (is_link ? "https://" : "hf://") + " before it"});
}

/// Formats that are zips or compressed streams themselves, such as NumPy's, come first.
bool is_unclaimed(const Candidate& candidate) {
  return candidate.file && reader_for(candidate).read == read_torch_file;
}

Candidate unwrapped(const NestedPath& path, const ReadOptions& options) {
  return blaming(path.outer.path, [&] {
    Candidate plain =
        is_compressed(path.outer) && is_unclaimed(path.outer) ? decompressed(path.outer) : path.outer;
    if (is_unclaimed(plain) && is_archive(plain)) return candidate_in_archive(plain, path.inside, options);
    if (!path.inside.empty())
      throw Error("it is no archive of files, so it has no " + path.inside, Hint{"name it by itself"});
    return plain;
  });
}

}  // namespace

Candidate candidate_in(const InputFolderPtr& folder, const std::string& name) {
  if (name.empty()) return {.path = folder->path(), .folder = folder};
  if (folder->kind_of(name) == InputFolder::Kind::folder) return candidate_in(folder->subfolder(name));
  const InputFilePtr file = folder->open(name);
  const std::string subfolder = std::filesystem::path(name).parent_path().string();
  return {file->path(), file, peek(*file, 0, head_bytes),
          subfolder.empty() ? folder : folder->subfolder(subfolder)};
}

Candidate candidate_at(const std::filesystem::path& path) {
  if (is_url(path)) return candidate_at_url(path);
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    return candidate_in(open_folder(path));
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    if (std::optional<Candidate> packed = candidate_in_pack(path)) return std::move(*packed);
    if (auto shards = candidate_of_shards(path)) return std::move(*shards);
    refuse_bare_hub_name(path);
  }
  const InputFilePtr file = open_file(path);
  return {path, file, file->head(head_bytes), open_folder(path.parent_path())};
}

Candidate unwrapped_candidate_at(const std::filesystem::path& path) {
  return unwrapped(nested_path(path), {});
}

bool is_archived(const std::filesystem::path& path) {
  const auto [outer, inside] = nested_path(path);
  return !inside.empty() || is_compressed(outer) || (is_unclaimed(outer) && is_archive(outer));
}

const Reader& reader_for(const Candidate& candidate) {
  for (const Reader& reader : all_readers()) {
    if (reader.detect(candidate)) return reader;
  }
  throw Error("it is a folder that holds no model or sharded checkpoint", Hint{"name a file inside it"});
}

Checkpoint open_checkpoint(const Candidate& candidate, const ReadOptions& options) {
  return blaming(candidate.path, [&] {
    Checkpoint checkpoint = reader_for(candidate).read(candidate, options);
    if (!candidate.file && checkpoint.source.folder.empty()) add_other_files(checkpoint, candidate);
    return checkpoint;
  });
}

Checkpoint open_checkpoint(const std::filesystem::path& path, const ReadOptions& options) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored) && is_packed(path))
    return blaming(concealed(path), [&] { return open_pack(path, {}, options); });
  const NestedPath nested = nested_path(path);
  Checkpoint checkpoint;
  try {
    checkpoint = open_checkpoint(unwrapped(nested, options), options);
  } catch (const Error&) {
    check_transfers(nested.outer);
    throw;
  }
  check_transfers(nested.outer);
  // No output may replace the archive.
  if (std::vector<std::filesystem::path>& files = checkpoint.source.files;
      !nested.inside.empty() && !files.empty())
    files.front() = nested.outer.path;
  if (const auto set = set_around(path))
    checkpoint.source.warnings.push_back(coded(
        "rank_file", path.string() + " is one rank's part; to join all the ranks, name " + set->string()));
  return checkpoint;
}

}  // namespace ckpt
