#include "io/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/input_file.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

constexpr mode_t default_mode = 0666;

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

[[noreturn]] void refuse_existing(const fs::path& target) {
  throw Error(target, "it already exists; add --force to replace it");
}

}  // namespace

void check_writable(const fs::path& target, bool overwrite) {
  if (target.empty()) throw Error("the output path is empty");
  std::error_code ignored;
  if (!fs::is_directory(folder_of(target), ignored))
    throw Error(target, "its folder does not exist; create it first");
  if (!fs::exists(fs::symlink_status(target, ignored))) return;
  if (fs::exists(target, ignored) && !fs::is_regular_file(target, ignored)) {
    throw Error(target, "it is a folder or a device; name a file to write");
  }
  if (!overwrite) refuse_existing(target);
}

void sync_folder(const fs::path& folder) {
  // Some file systems cannot sync a folder. The data itself is already on disk, so that is no failure.
  const int descriptor = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

fs::path temporary_name_for(const fs::path& target) {
  constexpr std::size_t longest_stem = 200;  // leaves room within the usual limit of 255 bytes
  const std::string stem = target.filename().string().substr(0, longest_stem);
  return folder_of(target) / fmt::format(".{}.{:08x}.tmp", stem, std::random_device()());
}

OutputFile::OutputFile(fs::path target, bool overwrite, std::uint64_t replaced_stamp)
    : target_(std::move(target)), overwrite_(overwrite), replaced_stamp_(replaced_stamp) {
  check_writable(target_, overwrite_);
  // An anonymous file gets its name through /proc.
  if (::access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = ::open(folder_of(target_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, default_mode);
  }
  if (descriptor_ < 0) {
    temporary_ = temporary_name_for(target_);
    descriptor_ = ::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, default_mode);
  }
  if (descriptor_ < 0) fail("create");
}

OutputFile::~OutputFile() {
  ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::fail(std::string_view action) const {
  const std::string cause = std::generic_category().message(errno);
  throw Error(target_, fmt::format("cannot {} it: {}; nothing was changed", action, cause));
}

void OutputFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail("write");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void OutputFile::reserve(std::uint64_t size) const {
  // A claim that cannot succeed would still fill the disk for a moment, and fail other programs' writes.
  if (struct statvfs disk{}; ::fstatvfs(descriptor_, &disk) == 0 && disk.f_blocks > 0 && disk.f_frsize > 0) {
    struct stat file{};
    const std::uint64_t written =
        ::fstat(descriptor_, &file) == 0 ? std::min<std::uint64_t>(file.st_size, size) : 0;
    if ((size - written) / disk.f_frsize > disk.f_bfree) {
      throw Error(
          target_,
          fmt::format("cannot make room for it: it needs {}, and its disk has {} free; nothing was changed",
                      format_bytes(size), format_bytes(disk.f_bfree * disk.f_frsize)));
    }
  }
  if (size == 0 || ::fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) fail("make room for");
  if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail("make room for");
}

void OutputFile::start_flush(std::uint64_t offset, std::uint64_t size) const {
  // Only a hint: commit() reports any error.
  ::sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size), SYNC_FILE_RANGE_WRITE);
}

const fs::path& OutputFile::stage() {
  if (staged_) return temporary_;
  if (struct stat old{}; ::stat(target_.c_str(), &old) == 0) ::fchmod(descriptor_, old.st_mode & 0777);
  if (::fsync(descriptor_) != 0) fail("sync");
  if (temporary_.empty()) {
    const fs::path name = temporary_name_for(target_);
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
    if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail("name");
    temporary_ = name;
  }
  staged_ = true;
  return temporary_;
}

void OutputFile::commit() {
  stage();
  if (replaced_stamp_ != 0 && stamp_of(target_) != replaced_stamp_) {
    throw Error(target_,
                "another program has replaced or changed it since it was read, so it is left as it is now; "
                "run the command again");
  }
  bool renamed = false;
  if (!overwrite_) {
    renamed = ::renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, target_.c_str(), RENAME_NOREPLACE) == 0;
    // Network file systems lack that flag, so there the check and the rename are two steps.
    if (!renamed) check_writable(target_, false);
  }
  if (!renamed && std::rename(temporary_.c_str(), target_.c_str()) != 0) fail("rename");
  temporary_.clear();
  sync_folder(folder_of(target_));
}

}  // namespace ckpt
