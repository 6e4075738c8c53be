#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/input_file.h"

namespace ckpt {

/// A tree of files to read, wherever they lie. Names are relative to it, and may have subfolders.
class InputFolder {
 public:
  /// What a name is, through any link. `other` is a pipe, a device or a link to nothing.
  enum class Kind : std::uint8_t { absent, file, folder, other };

  explicit InputFolder(std::filesystem::path path) : path_(std::move(path)) {}
  virtual ~InputFolder() = default;

  /// What messages call it.
  const std::filesystem::path& path() const { return path_; }
  bool has(const std::string& name) const { return kind_of(name) != Kind::absent; }

  virtual Kind kind_of(const std::string& name) const = 0;
  /// Where a symbolic link leads in the end. Null for anything else.
  virtual std::optional<std::filesystem::path> link_target(const std::string&) const { return std::nullopt; }
  /// The names directly inside it, sorted.
  virtual std::vector<std::string> list() const = 0;
  virtual InputFilePtr open(const std::string& name) const = 0;
  virtual std::shared_ptr<const InputFolder> subfolder(const std::string& name) const = 0;

 private:
  std::filesystem::path path_;
};

using InputFolderPtr = std::shared_ptr<const InputFolder>;

/// A folder of the file system.
InputFolderPtr open_folder(const std::filesystem::path& path);
/// Files in memory, or the members of an archive.
InputFolderPtr folder_of_files(const std::filesystem::path& path, std::map<std::string, StoragePtr> files);

}  // namespace ckpt
