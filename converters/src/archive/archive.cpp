#include "archive/archive.h"

#include <algorithm>

#include "archive/compression.h"
#include "ckpt/input_progress.h"
#include "io/distant.h"
#include "io/foreign_files.h"
#include "io/tar_reader.h"
#include "io/zip_format.h"
#include "io/zip_reader.h"
#include "scratch/spool.h"
#include "support/chunks.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool is_torch_pickle(std::string_view name) { return last_part(name, "/") == "data.pkl"; }

bool is_zip_of_files(const Candidate& candidate) {
  if (!starts_like_zip(candidate.head) || is_torch_pickle(first_zip_name(candidate.head))) return false;
  // PyTorch's reader says what is left of one that has lost its directory.
  const std::optional<std::vector<ZipEntry>> entries = read_zip_directory(candidate.file);
  return entries && std::ranges::none_of(*entries, is_torch_pickle, &ZipEntry::name);
}

bool is_tar_of_files(const Candidate& candidate) {
  if (!starts_like_tar(candidate.head)) return false;
  const std::map<std::string, StoragePtr> members = read_tar(candidate.file);
  return !members.contains("pickle") || !members.contains("storages");
}

/// The Finder adds these to what it archives.
bool is_resource_fork(std::string_view name) {
  return name.starts_with("__MACOSX/") || last_part(name, "/").starts_with("._");
}

FileTree members_of_tar(const InputFilePtr& file) {
  FileTree tree;
  for (const auto& [name, bytes] : read_tar(file)) {
    if (!is_resource_fork(name)) tree.add(name, bytes);
  }
  return tree;
}

StoragePtr spooled(const Storage& member) {
  const auto spool = std::make_shared<Spool>(member.size());
  const Scratch scratch;
  for_each_block(0, member.size(), Scratch::capacity, [&](std::uint64_t first, std::size_t count) {
    member.read(first, scratch.bytes(count));
    spool->append({scratch.as<char>(count).data(), count});
    InputProgress::current().advance(0);
  });
  return spool;
}

/// Empty unless all lies in one folder.
std::string lone_folder_of(const FileTree& tree) {
  const std::string& first = tree.files().begin()->first;
  const std::string folder = first.substr(0, first.rfind('/') + 1);
  const auto common = std::ranges::mismatch(folder, tree.files().rbegin()->first).in1;
  const std::string shared(folder.begin(), common);
  return shared.substr(0, shared.rfind('/') + 1);
}

Candidate candidate_in_tree(const std::filesystem::path& path, const FileTree& tree, std::string inside) {
  if (tree.files().empty()) throw Error("it is an archive that holds no files");
  const std::string top = lone_folder_of(tree);
  std::map<std::string, StoragePtr> files;
  for (const auto& [name, bytes] : tree.files()) files.emplace(name.substr(top.size()), bytes);
  if (inside.empty() && files.size() == 1) {
    Candidate lone = candidate_in(folder_of_files(path, files), files.begin()->first);
    lone.file = std::make_shared<InputFile>(path, lone.file);
    lone.path = path;
    return lone;
  }
  const InputFolderPtr folder = folder_of_files(path, std::move(files));
  if (!folder->has(inside) && (inside + '/').starts_with(top)) inside.erase(0, top.size());
  if (!inside.empty() && !folder->has(inside))
    throw Error(path / inside, "the archive has no such file",
                Hint{"it holds " + list_some(folder->list(), 8)});
  return candidate_in(folder, inside);
}

}  // namespace

bool is_compressed(const Candidate& candidate) { return compression::is_compressed(candidate.head); }

Candidate decompressed(const Candidate& candidate) {
  const auto file =
      std::make_shared<InputFile>(candidate.path, compression::decompress(*candidate.file, candidate.head));
  return {candidate.path, file, file->head(head_bytes), candidate.folder};
}

bool is_archive(const Candidate& candidate) {
  return is_zip_of_files(candidate) || is_tar_of_files(candidate);
}

Candidate candidate_in_archive(const Candidate& archive, const std::string& inside,
                               const ReadOptions& options) {
  const bool is_zip = starts_like_zip(archive.head);
  return candidate_in_tree(
      archive.path, is_zip ? members_of_zip(archive.file, options) : members_of_tar(archive.file), inside);
}

FileTree members_of_zip(const InputFilePtr& file, const ReadOptions& options) {
  const ZipArchive archive(file, read_whole_zip_directory(file), options);
  FileTree tree;
  std::uint64_t expanded = 0;
  for (const ZipEntry& entry : archive.entries()) {
    if (entry.name.ends_with('/') || is_resource_fork(entry.name)) continue;
    const StoragePtr member = archive.open(entry);
    const bool is_stored = entry.method == zip::stored;
    expanded = checked_add(expanded, is_stored ? 0 : entry.size);
    tree.add(entry.name, is_stored ? member : opened_on_need(entry.size, entry.size, [member] {
               return spooled(*member);
             }));
  }
  if (expanded > 0) check_scratch_limit(expanded, compression::expansion_limit(file->size()));
  return tree;
}

}  // namespace ckpt
