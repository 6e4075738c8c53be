#include "io/destination.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// Through the links among its folders. A link at its end is left, since an output replaces that.
fs::path real_place(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return fs::canonical(path, ignored) / "";
  return fs::weakly_canonical(fs::absolute(folder_of(path), ignored), ignored) / path.filename();
}

void copy_access_lists(const fs::path& old, const fs::path& fresh) {
  for (const char* name : {"system.posix_acl_access", "system.posix_acl_default"}) {
    std::array<char, 8192> list{};
    if (const ssize_t size = ::getxattr(old.c_str(), name, list.data(), list.size()); size > 0) {
      ::setxattr(fresh.c_str(), name, list.data(), size, 0);
    } else {
      ::removexattr(fresh.c_str(), name);
    }
  }
}

}  // namespace

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

bool is_in_store(const fs::path& path) {
  static constexpr std::array stores = {"*/models--*/blobs/*", "*/models--*/snapshots/*", "*/.git/*",
                                        "*/.dvc/cache/*", "*/blobs/sha256-*"};
  const std::string place = real_place(path).string();
  return std::ranges::any_of(stores, [&](const char* glob) { return matches_glob(glob, place); });
}

bool is_in_cache(const fs::path& path) {
  const std::string place = real_place(path).string();
  return is_in_store(path) || contains(place, "/.cache/") || contains(place, "/hub/checkpoints/");
}

void refuse_store(const fs::path& target) {
  if (!is_in_store(target)) return;
  throw Error(target, "it lies in a cache, whose other users rely on its files staying as they are",
              Hint{"write a copy outside it with -o"});
}

fs::path file_replaced_in_place(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_symlink(path, ignored)) return path;
  const fs::path real = fs::canonical(path, ignored);
  const fs::path relative = real.lexically_relative(real_place(folder_of(path)));
  if (relative.empty() || *relative.begin() == ".." || is_in_store(real)) {
    throw Error(path, "it is a link to " + real.string() + ", which others may be using",
                Hint{is_in_store(real) ? "write a copy with -o" : "write a copy with -o, or name that path"});
  }
  return real;
}

void check_room(const fs::path& folder, std::uint64_t bytes, const fs::path& target) {
  struct statvfs disk{};
  if (::statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0 || disk.f_frsize == 0) return;
  const std::uint64_t free_blocks = ::geteuid() == 0 ? disk.f_bfree : disk.f_bavail;
  if (bytes / disk.f_frsize <= free_blocks) return;
  throw Error(
      target,
      fmt::format("cannot make room for it: it needs {}, and its disk has {} free; nothing was changed",
                  format_bytes(bytes), format_bytes(free_blocks * disk.f_frsize)));
}

void inherit_access(const fs::path& old, const fs::path& fresh) {
  struct stat status{};
  if (::lstat(old.c_str(), &status) != 0 || S_ISLNK(status.st_mode)) return;
  // Only root may give a file away, but any member may give it to a group.
  const bool has_group = ::chown(fresh.c_str(), status.st_uid, status.st_gid) == 0 ||
                         ::chown(fresh.c_str(), static_cast<uid_t>(-1), status.st_gid) == 0;
  mode_t mode = status.st_mode & (S_ISDIR(status.st_mode) ? 03777 : 0777);
  if (!has_group) mode = (mode & ~mode_t{S_IRWXG}) | (mode & S_IRWXO) << 3;
  copy_access_lists(old, fresh);
  ::chmod(fresh.c_str(), mode);  // not every file system has modes
}

fs::path temporary_name_for(const fs::path& target) {
  constexpr std::size_t longest_stem = 200;  // leaves room within the usual limit of 255 bytes
  const std::string stem = target.filename().string().substr(0, longest_stem);
  return folder_of(target) / fmt::format(".{}.{:08x}.tmp", stem, std::random_device()());
}

bool is_temporary_name(std::string_view name) { return matches_glob(".*.????????.tmp", std::string(name)); }

void sync_folder(const fs::path& folder) {
  // Some file systems cannot sync a folder. The data itself is already on disk, so that is no failure.
  const int descriptor = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace ckpt
