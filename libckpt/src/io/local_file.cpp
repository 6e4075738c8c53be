#include "io/local_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "ckpt/error.h"

namespace ckpt {
namespace {

std::atomic<std::uint64_t> files_opened = 0;
std::atomic<std::uint64_t> descriptors_held = 0;

std::uint64_t stamp_from(const struct stat& status) {
  const std::array<std::int64_t, 4> facts = {static_cast<std::int64_t>(status.st_ino), status.st_size,
                                             status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(facts.data()), sizeof facts});
}

std::string last_error() { return std::generic_category().message(errno); }

struct Descriptor {
  explicit Descriptor(const std::filesystem::path& path)
      // O_NONBLOCK keeps a named pipe with no writer from hanging the call.
      : number(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    // But a lease, which a file server holds on what it shares, is worth waiting for.
    if (number < 0 && errno == EWOULDBLOCK) number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (number < 0) throw Error(path, "cannot open it: " + last_error());
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) ::close(number);
  }

  int number;
};

/// What one thread last read of a file. Small tensors lie side by side, and one system call serves many.
struct Window {
  static constexpr std::size_t capacity = 64 << 10;
  static constexpr std::size_t largest_served = 8 << 10;

  std::uint64_t file = 0;
  std::uint64_t start = 0;
  std::vector<std::byte> bytes;
  /// How far to read ahead. It doubles for as long as the reads go forwards in small steps.
  std::size_t reach = 0;
};

/// The most recently used comes first. A comparison or a mean reads a few files in turn.
Window& window_on(std::uint64_t file) {
  thread_local std::array<Window, 4> windows;
  const auto found = std::ranges::find(windows.begin(), windows.end() - 1, file, &Window::file);
  if (found->file != file) *found = {file};
  std::rotate(windows.begin(), found, found + 1);
  return windows.front();
}

}  // namespace

std::uint64_t stamp_of(const std::filesystem::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? stamp_from(status) : 0;
}

LocalFile::LocalFile(std::filesystem::path path) : path_(std::move(path)), serial_number_(++files_opened) {
  Descriptor opened(path_);
  struct stat status{};
  if (::fstat(opened.number, &status) != 0 || !S_ISREG(status.st_mode)) {
    if (S_ISDIR(status.st_mode)) throw Error(path_, "it is a folder", Hint{"name a file inside it"});
    throw Error(path_, "it is a pipe or a device", Hint{"save its contents to a file first"});
  }
  size_ = status.st_size;
  stamp_ = stamp_from(status);
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && descriptors_held >= limit.rlim_cur / 2)
    return;
  ++descriptors_held;
  descriptor_ = std::exchange(opened.number, -1);
}

LocalFile::~LocalFile() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  --descriptors_held;
}

void LocalFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (out.empty()) return;
  if (out.size() > Window::largest_served) return fetch(offset, out);
  Window& window = window_on(serial_number_);
  const std::uint64_t end = window.start + window.bytes.size();
  if (offset < window.start || offset + out.size() > end) {
    const bool goes_on = end > 0 && offset >= window.start && offset <= end + Window::largest_served;
    window.reach = goes_on ? std::clamp(2 * window.reach, Window::largest_served, Window::capacity) : 0;
    window.start = offset;
    window.bytes.resize(std::max(out.size(), std::min(window.reach, size_ - offset)));
    window.file = 0;  // until the bytes are there
    fetch(offset, window.bytes);
    window.file = serial_number_;
  }
  std::memcpy(out.data(), &window.bytes[offset - window.start], out.size());
}

void LocalFile::fetch(std::uint64_t offset, std::span<std::byte> out) const {
  std::optional<Descriptor> reopened;
  const int descriptor = descriptor_ >= 0 ? descriptor_ : reopened.emplace(path_).number;
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor, out.data(), out.size(), static_cast<off_t>(offset));
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error(path_, fmt::format("cannot read at byte {}: {}", offset, last_error()));
    offset += count;
    out = out.subspan(count);
  }
  struct stat status{};
  if (!out.empty() || ::fstat(descriptor, &status) != 0 || stamp_from(status) != stamp_) {
    throw Error(path_, "it changed while it was being read",
                Hint{"wait for its writer to finish and try again"});
  }
}

}  // namespace ckpt
