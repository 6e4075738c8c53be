#include "io/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "ckpt/error.h"
#include "ckpt/url.h"
#include "io/destination.h"
#include "io/input_file.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

constexpr mode_t default_mode = 0666;

/// True of /dev/stdout and its like, which look like a file while the stream is redirected to one.
bool leads_to_stream(fs::path path) {
  constexpr int most_links = 40;
  std::error_code error;
  for (int count = 0; count < most_links && fs::is_symlink(path, error); ++count) {
    if (fs::canonical(folder_of(path), error).string().starts_with("/proc/")) return true;
    path = folder_of(path) / fs::read_symlink(path, error);
  }
  return false;
}

}  // namespace

void check_writable(const fs::path& target, bool overwrite) {
  if (target.empty()) throw Error("the output path is empty");
  refuse_url(target, "ckpt writes only local files", "write a copy here with -o, and then upload it");
  std::error_code ignored;
  if (!fs::is_directory(folder_of(target), ignored))
    throw Error(target, "its folder does not exist", Hint{"create it first"});
  refuse_store(target);
  if (!fs::exists(fs::symlink_status(target, ignored))) return;
  if ((fs::exists(target, ignored) && !fs::is_regular_file(target, ignored)) || leads_to_stream(target))
    throw Error(target, "it is a folder or a device", Hint{"name a file to write"});
  if (!overwrite) throw Error(target, "it already exists", Hint{"add --force to replace it"});
}

OutputFile::OutputFile(fs::path target, bool overwrite, std::uint64_t replaced_stamp)
    : target_(std::move(target)), overwrite_(overwrite), replaced_stamp_(replaced_stamp) {
  check_writable(target_, overwrite_);
  // An anonymous file gets its name through /proc.
  if (::access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = ::open(folder_of(target_).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, default_mode);
  }
  if (descriptor_ < 0) {
    temporary_ = temporary_name_for(target_);
    descriptor_ = ::open(temporary_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, default_mode);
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

void OutputFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = EIO;
    if (count <= 0) fail("reread");
    offset += count;
    out = out.subspan(count);
  }
}

void OutputFile::reserve(std::uint64_t size) const {
  // A claim that cannot succeed would still fill the disk for a moment, and fail other programs' writes.
  struct stat file{};
  const std::uint64_t written = ::fstat(descriptor_, &file) == 0 ? file.st_size : 0;
  check_room(folder_of(target_), size - std::min(size, written), target_);
  if (size == 0 || ::fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) fail("make room for");
  if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail("make room for");
}

void OutputFile::start_flush(std::uint64_t offset, std::uint64_t size) const {
  // Only a hint: commit() reports any error.
  ::sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size), SYNC_FILE_RANGE_WRITE);
}

void OutputFile::commit() {
  const fs::path self =
      temporary_.empty() ? fs::path(fmt::format("/proc/self/fd/{}", descriptor_)) : temporary_;
  inherit_access(target_, self);
  if (::fsync(descriptor_) != 0) fail("sync");
  if (temporary_.empty()) {
    const fs::path name = temporary_name_for(target_);
    if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail("name");
    temporary_ = name;
  }
  if (replaced_stamp_ != 0 && stamp_of(target_) != replaced_stamp_) {
    throw Error(target_,
                "another program has replaced or changed it since it was read, so it is left as it is now",
                Hint{"run the command again"});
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
