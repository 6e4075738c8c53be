#include "diff/file_changes.h"

#include <map>

#include "diff/comparison.h"
#include "layout/folder_inventory.h"

namespace ckpt {
namespace {

Tensor as_bytes(const FolderFile& file) {
  return make_tensor(DType::uint8, {static_cast<std::int64_t>(file.size())}, file.contents);
}

bool has_keys(const FolderFile& file) { return file.role == FileRole::settings && !file.json.is_none(); }

}  // namespace

std::vector<FileChange> compare_files(const Source& before, const Source& after, bool quick,
                                      Progress& progress) {
  std::map<std::string_view, std::pair<const FolderFile*, const FolderFile*>> pairs;
  for (const FolderFile& file : before.folder) pairs[file.name].first = &file;
  for (const FolderFile& file : after.folder) pairs[file.name].second = &file;
  std::vector<FileChange> changes;
  for (const auto& [name, pair] : pairs) {
    const auto& [old_file, new_file] = pair;
    if ((!old_file || has_tensors(*old_file)) && (!new_file || has_tensors(*new_file))) continue;
    FileChange change{std::string(name), (new_file ? new_file : old_file)->role};
    if (!old_file || !new_file) {
      change.status = new_file ? Status::added : Status::removed;
    } else if (has_keys(*old_file) && has_keys(*new_file)) {
      continue;
    } else if (!old_file->contents || !new_file->contents ||
               (quick && old_file->size() == new_file->size())) {
      change.status = Status::unknown;
    } else if (old_file->size() == new_file->size()) {
      const Tensor old_bytes = as_bytes(*old_file);
      const Tensor new_bytes = as_bytes(*new_file);
      const TensorPair contents{&old_bytes, &new_bytes, false};
      if (compare({&contents, 1}, std::nullopt, progress).front().equal == true) continue;
    }
    changes.push_back(std::move(change));
  }
  return changes;
}

}  // namespace ckpt
