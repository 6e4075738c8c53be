#include "runs/disk_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "support/strings.h"

#include "io/destination.h"
#include "layout/shard_names.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

std::optional<DiskFile> look_at(const fs::path& path, int flags) {
  struct stat status{};
  if (::fstatat(AT_FDCWD, path.c_str(), &status, flags) != 0) return std::nullopt;
  const DiskFile::Kind kind = S_ISREG(status.st_mode)   ? DiskFile::Kind::file
                              : S_ISDIR(status.st_mode) ? DiskFile::Kind::folder
                              : S_ISLNK(status.st_mode) ? DiskFile::Kind::link
                                                        : DiskFile::Kind::other;
  constexpr std::uint64_t billion = 1'000'000'000;
  return DiskFile{
      .path = path.string(),
      .kind = kind,
      .id = {status.st_dev, status.st_ino},
      .size = static_cast<std::uint64_t>(status.st_size),
      .names = kind == DiskFile::Kind::folder ? 1 : std::uint64_t{status.st_nlink},
      .modified = static_cast<std::int64_t>(static_cast<std::uint64_t>(status.st_mtim.tv_sec) * billion +
                                            static_cast<std::uint64_t>(status.st_mtim.tv_nsec))};
}

std::vector<fs::path> paths_in(const fs::path& folder, std::error_code& error) {
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

bool is_open_for_writing(const fs::path& process, const fs::path& descriptor) {
  std::ifstream facts(process / "fdinfo" / descriptor.filename());
  for (std::string word; facts >> word;) {
    if (unsigned flags = 0; word == "flags:" && facts >> std::oct >> flags)
      return (flags & O_ACCMODE) != O_RDONLY;
  }
  return true;
}

}  // namespace

std::optional<DiskFile> disk_file(const fs::path& path) { return look_at(path, AT_SYMLINK_NOFOLLOW); }

std::optional<DiskFile> target_file(const fs::path& path) { return look_at(path, 0); }

std::vector<DiskFile> files_in(const fs::path& folder, std::vector<std::string>& problems) {
  std::error_code error;
  std::vector<DiskFile> files;
  for (const fs::path& path : paths_in(folder, error)) {
    if (std::optional<DiskFile> file = disk_file(path)) {
      files.push_back(std::move(*file));
    } else if (errno != ENOENT) {  // a trainer may be rotating its saves
      error.assign(errno, std::generic_category());
    }
  }
  if (error) problems.push_back(fmt::format("{}: cannot list it: {}", folder.string(), error.message()));
  std::ranges::sort(files, {}, &DiskFile::path);
  return files;
}

std::vector<DiskFile> files_below(const DiskFile& top, std::vector<std::string>& problems) {
  std::vector<DiskFile> files = {top};
  for (std::size_t next = 0; next < files.size(); ++next) {
    if (files[next].is_folder())
      std::ranges::move(files_in(files[next].path, problems), std::back_inserter(files));
  }
  return files;
}

std::vector<DiskFile> files_of_checkpoint(const std::filesystem::path& path,
                                          std::vector<std::string>& problems) {
  if (const std::optional<DiskFile> top = disk_file(path)) return files_below(*top, problems);
  std::vector<DiskFile> shards = files_in(folder_of(path), problems);
  std::erase_if(shards, [&](const DiskFile& file) {
    const std::optional<ShardName> name = parse_shard_name(file.name());
    return file.is_folder() || !name || name->set != path.filename();
  });
  return shards;
}

std::uint64_t stamp_of_files(std::span<const DiskFile> files) {
  std::uint64_t stamp = 0;  // a sum, so that their order does not matter
  for (const DiskFile& file : files) {
    stamp += std::hash<std::string>()(
        file.is_folder() ? file.path
                         : fmt::format("{} {} {} {}", file.path, file.id.inode, file.size, file.modified));
  }
  return stamp;
}

std::set<FileId> files_being_written(const fs::path& folder) {
  std::error_code ignored;  // processes come and go
  const std::string prefix = (fs::canonical(folder, ignored) / "").string();
  std::set<FileId> written;
  for (const fs::path& process : paths_in("/proc", ignored)) {
    if (!parse_integer(process.filename().string())) continue;
    for (const fs::path& descriptor : paths_in(process / "fd", ignored)) {
      // By name first: to look at every open file could hang on a server that is gone.
      const fs::path open = fs::read_symlink(descriptor, ignored);
      if (!open.string().starts_with(prefix) || !is_open_for_writing(process, descriptor)) continue;
      if (const auto file = disk_file(open)) written.insert(file->id);
    }
  }
  return written;
}

}  // namespace ckpt
