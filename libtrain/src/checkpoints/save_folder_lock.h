#pragma once

#include <filesystem>

namespace ckpt::train {

/// Makes one run the owner of a --save-dir for as long as it lives, where the file system has locks.
class SaveFolderLock {
 public:
  /// Throws if another run owns the folder, which must exist.
  explicit SaveFolderLock(const std::filesystem::path& folder);
  SaveFolderLock(const SaveFolderLock&) = delete;
  SaveFolderLock& operator=(const SaveFolderLock&) = delete;
  ~SaveFolderLock();

 private:
  /// A file, since a lock on the folder itself would not reach the other machines that share it.
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace ckpt::train
