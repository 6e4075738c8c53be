#pragma once

#include <map>
#include <string>

#include "io/input_folder.h"

namespace ckpt {

/// The files that an archive or a server lists. A stranger chose their names, and an output folder will get
/// them, so only those are taken that make a plain tree inside it.
class FileTree {
 public:
  /// Throws for a name that leads out of the tree, or that clashes with another. A link to no file has no
  /// bytes.
  void add(std::string_view name, StoragePtr bytes);

  const std::map<std::string, StoragePtr>& files() const { return files_; }
  InputFolderPtr as_folder(const std::filesystem::path& path) const { return folder_of_files(path, files_); }

 private:
  std::map<std::string, StoragePtr> files_;
};

}  // namespace ckpt
