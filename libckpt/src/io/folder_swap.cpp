#include "io/folder_swap.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <vector>

#include "io/destination.h"
#include "io/input_file.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

bool is_mount_point(const fs::path& path) {
  struct statx self{};
  struct statx parent{};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &self) != 0 ||
      ::statx(AT_FDCWD, path.parent_path().c_str(), 0, 0, &parent) != 0)
    return false;
  const bool changes_device =
      self.stx_dev_major != parent.stx_dev_major || self.stx_dev_minor != parent.stx_dev_minor;
  return (self.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 || (changes_device && fs::is_directory(path));
}

bool is_real_folder(const fs::directory_entry& entry) { return !entry.is_symlink() && entry.is_directory(); }

/// The stamp of each file that has carried over, by name.
using Carried = std::map<fs::path, std::uint64_t>;

void carry_over(const fs::path& old, const fs::path& fresh, const fs::path& subfolder,
                const std::set<std::string>& replaced, Carried& carried) {
  for (const fs::directory_entry& entry : fs::directory_iterator(old / subfolder)) {
    const fs::path name = subfolder / entry.path().filename();
    if (replaced.contains(name.string())) continue;
    if (is_real_folder(entry)) {
      fs::create_directory(fresh / name);
      carry_over(old, fresh, name, replaced, carried);
      continue;
    }
    carried[name] = entry.is_symlink() ? 0 : stamp_of(entry);
    if (::link(entry.path().c_str(), (fresh / name).c_str()) == 0) continue;
    fs::copy(entry, fresh / name, fs::copy_options::copy_symlinks);
    inherit_access(entry, fresh / name);
    if (entry.is_symlink()) continue;
    fs::last_write_time(fresh / name, entry.last_write_time());
    const int copy = ::open((fresh / name).c_str(), O_RDONLY | O_CLOEXEC);
    ::fsync(copy);
    ::close(copy);
  }
  inherit_access(old / subfolder, fresh / subfolder);
  sync_folder(fresh / subfolder);
}

/// Empties the folder that was swapped out. What someone put into it during the swap moves on to the new one.
void retire(const fs::path& old, const fs::path& folder, const std::set<std::string>& replaced,
            const Carried& carried) {
  std::error_code ignored;
  const std::vector<fs::directory_entry> entries(fs::recursive_directory_iterator(old, ignored), {});
  for (const fs::directory_entry& entry : entries) {
    const fs::path name = entry.path().lexically_relative(old);
    const auto twin = carried.find(name);
    if (is_real_folder(entry)) {
      fs::permissions(entry, fs::perms::owner_all, fs::perm_options::add, ignored);
      fs::create_directory(folder / name, ignored);
    } else if (!replaced.contains(name.string()) &&
               (twin == carried.end() || (!entry.is_symlink() && twin->second != stamp_of(entry)))) {
      fs::rename(entry, folder / name, ignored);
    }
  }
  fs::remove_all(old, ignored);
}

/// Returns where the old folder went.
fs::path exchange_folders(const fs::path& fresh, const fs::path& folder) {
  if (::renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0) return fresh;
  fs::path aside = temporary_name_for(folder);
  fs::rename(folder, aside);
  try {
    fs::rename(fresh, folder);
  } catch (const fs::filesystem_error&) {
    fs::rename(aside, folder);
    throw;
  }
  return aside;
}

}  // namespace

std::string obstacle_to_swapping(const fs::path& folder) {
  std::error_code error;
  if ((fs::current_path(error) / "").string().starts_with((folder / "").string()))
    return "you are standing in it";
  if (is_mount_point(folder)) return "it is a mount point";
  if (::access(folder.parent_path().c_str(), W_OK) != 0) return "you may not write to the folder above it";
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->is_symlink() && is_mount_point(*entry)) return entry->path().string() + " is a mount point";
  }
  return error ? "not all of it can be read" : "";
}

void swap_folder(const fs::path& fresh, const fs::path& folder, const std::set<std::string>& replaced) {
  Carried carried;
  carry_over(folder, fresh, {}, replaced, carried);
  const fs::path old = exchange_folders(fresh, folder);
  sync_folder(folder.parent_path());
  retire(old, folder, replaced, carried);
}

}  // namespace ckpt
