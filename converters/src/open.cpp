#include "ckpt/warning.h"
#include "container/format.h"
#include "converters/pack.h"
#include "folder/folder.h"
#include "io/foreign_files.h"
#include "io/read_ahead.h"
#include "pack/pack_format.h"
#include "shards/shards.h"

namespace ckpt {

Candidate candidate_in(const InputFolderPtr& folder, const std::string& name) {
  if (name.empty()) return {.path = folder->path(), .folder = folder};
  if (folder->kind_of(name) == InputFolder::Kind::folder) return candidate_in(folder->subfolder(name));
  const InputFilePtr file = folder->open(name);
  const std::string subfolder = std::filesystem::path(name).parent_path().string();
  return {file->path(), file, peek(*file, 0, head_bytes),
          subfolder.empty() ? folder : folder->subfolder(subfolder)};
}

Candidate candidate_at(const std::filesystem::path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    return candidate_in(open_folder(path));
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    if (std::optional<Candidate> packed = candidate_in_pack(path)) return std::move(*packed);
    if (auto shards = candidate_of_shards(open_folder(path.parent_path()), path.filename().string()))
      return std::move(*shards);
  }
  const InputFilePtr file = open_file(path);
  return {path, file, file->head(head_bytes), open_folder(path.parent_path())};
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
    return blaming(path, [&] { return open_pack(path, {}, options); });
  Checkpoint checkpoint = open_checkpoint(candidate_at(path), options);
  if (const auto set = set_around(path))
    checkpoint.source.warnings.push_back(coded(
        "rank_file", path.string() + " is one rank's part; to join all the ranks, name " + set->string()));
  return checkpoint;
}

}  // namespace ckpt
