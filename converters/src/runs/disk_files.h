#pragma once

// What the file system says of files, without following links or opening anything.

#include <compare>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace ckpt {

/// Equal for all the hard links of one file.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;
};

struct DiskFile {
  enum class Kind : std::uint8_t { file, folder, link, other };

  std::string path;
  Kind kind = Kind::other;
  FileId id;
  std::uint64_t size = 0;
  /// How many names it has, anywhere on its disk. 1 for a folder.
  std::uint64_t names = 1;
  /// In nanoseconds.
  std::int64_t modified = 0;

  std::string name() const { return path.substr(path.rfind('/') + 1); }
  bool is_folder() const { return kind == Kind::folder; }
  bool is_link() const { return kind == Kind::link; }
};

/// Null if there is none.
std::optional<DiskFile> disk_file(const std::filesystem::path& path);
/// The same for what any links lead to, still under this path.
std::optional<DiskFile> target_file(const std::filesystem::path& path);

/// What lies directly in a folder, sorted. Whatever cannot be listed adds to `problems`.
std::vector<DiskFile> files_in(const std::filesystem::path& folder, std::vector<std::string>& problems);
/// `top`, and then everything below it. A folder comes before its contents.
std::vector<DiskFile> files_below(const DiskFile& top, std::vector<std::string>& problems);
/// The same for a path, which may also be the name of a set of shards. Empty if it names nothing.
std::vector<DiskFile> files_of_checkpoint(const std::filesystem::path& path,
                                          std::vector<std::string>& problems);

/// Differs once a file has been added, removed, replaced or written to.
std::uint64_t stamp_of_files(std::span<const DiskFile> files);

/// The files below `folder` that a process has open for writing. Other machines' and, except to root, other
/// users' processes cannot be seen.
std::set<FileId> files_being_written(const std::filesystem::path& folder);

}  // namespace ckpt
