#include "io/input_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "model/graph.h"
#include "model/storages.h"

namespace ckpt {
namespace {

std::uint64_t stamp_from(const struct stat& status) {
  const std::array<std::int64_t, 4> facts = {static_cast<std::int64_t>(status.st_ino), status.st_size,
                                             status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(facts.data()), sizeof facts});
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::uint64_t stamp_of(const std::filesystem::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? stamp_from(status) : 0;
}

// O_NONBLOCK keeps a named pipe with no writer from hanging the call.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw Error(path_, "cannot open it: " + last_error());
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    throw Error(path_, S_ISDIR(status.st_mode)
                           ? "it is a folder; name a file inside it"
                           : "it is a pipe or a device; save its contents to a file first");
  }
  size_ = status.st_size;
  stamp_ = stamp_from(status);
}

InputFile::InputFile(InputFilePtr whole, std::uint64_t start, std::uint64_t size)
    : path_(whole->path_), whole_(std::move(whole)), start_(start), size_(size) {
  if (start > whole_->size_ || size > whole_->size_ - start) {
    throw Truncated(path_, fmt::format("truncated: {} bytes are intact, and a part at byte {} needs {}",
                                       whole_->size_, start, size));
  }
}

InputFile::~InputFile() {
  if (!whole_) ::close(descriptor_);
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (offset > size_ || out.size() > size_ - offset) {
    throw Truncated(path_, fmt::format("truncated: it ends at byte {}, but its contents go on", size_));
  }
  if (whole_) return whole_->read(start_ + offset, out);
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error(path_, fmt::format("cannot read at byte {}: {}", offset, last_error()));
    offset += count;
    out = out.subspan(count);
  }
  struct stat status{};
  if (!out.empty() || ::fstat(descriptor_, &status) != 0 || stamp_from(status) != stamp_) {
    throw Error(path_, "it changed while it was being read; wait for its writer to finish and try again");
  }
}

std::string InputFile::head(std::size_t count) const { return read_bytes(*this, 0, std::min(count, size_)); }

Checkpoint checkpoint_from(const InputFile& file, std::string format) {
  return {.collector = std::make_shared<CycleCollector>(),
          .source = {.path = file.path(),
                     .format = std::move(format),
                     .files = {file.path()},
                     .bytes = file.size(),
                     .stamp = file.stamp()}};
}

}  // namespace ckpt
