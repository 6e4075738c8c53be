#include "scratch/scratch_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "ckpt/byte_count.h"
#include "ckpt/error.h"

namespace ckpt {
namespace {

/// /tmp comes last, because it is often held in memory.
std::string scratch_folder() {
  if (const char* chosen = std::getenv("TMPDIR"); chosen && *chosen) return chosen;
  return ::access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

[[noreturn]] void fail_to(std::string_view action) {
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("cannot {} a scratch file in {}: {}", action, scratch_folder(), cause),
              Hint{"set TMPDIR to a folder with room"});
}

}  // namespace

ScratchFile::ScratchFile() {
  std::string name = scratch_folder() + "/ckpt-XXXXXX";
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail_to("create");
  ::unlink(name.c_str());
}

ScratchFile::~ScratchFile() { ::close(descriptor_); }

void ScratchFile::write(std::uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_to("write");
    offset += count;
    bytes.remove_prefix(count);
  }
}

void ScratchFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = EIO;
    if (count <= 0) fail_to("read");
    offset += count;
    out = out.subspan(count);
  }
}

void ScratchFile::release(std::uint64_t offset, std::uint64_t size) const {
  // Where the file system has no holes, the room returns when the file is closed.
  ::fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(size));
}

std::optional<std::uint64_t> chosen_scratch_limit() {
  const char* text = std::getenv("CKPT_SCRATCH_LIMIT");
  if (!text || !*text) return std::nullopt;
  return parse_bytes("CKPT_SCRATCH_LIMIT", text);
}

std::uint64_t scratch_limit(std::uint64_t held) {
  if (const auto chosen = chosen_scratch_limit()) return *chosen;
  std::error_code ignored;  // the room is then the largest number, and creating the file says what is wrong
  return std::filesystem::space(scratch_folder(), ignored).available / 2 + held / 2;
}

}  // namespace ckpt
