#include "io/cursor.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ckpt/error.h"
#include "io/read_ahead.h"
#include "model/storages.h"
#include "support/bytes.h"

namespace ckpt {

Cursor::Cursor(StoragePtr source, std::uint64_t position)
    : source_(std::move(source)), size_(source_->size()) {
  seek(position);
}

void Cursor::require(std::uint64_t count) const {
  if (count <= remaining()) return;
  throw Truncated(fmt::format("truncated or damaged: {} bytes are needed at offset {}, where {} are left",
                              count, position_, remaining()));
}

void Cursor::seek(std::uint64_t position) {
  position_ = 0;
  skip(position);
}

void Cursor::skip(std::uint64_t count) {
  require(count);
  position_ += count;
}

StoragePtr Cursor::take(std::uint64_t count) {
  skip(count);
  return embedded(source_, position_ - count, count);
}

void Cursor::read(std::span<std::byte> out) {
  require(out.size());
  while (!out.empty()) {
    if (position_ < buffer_start_ || position_ >= buffer_start_ + buffer_.size()) {
      // Read ahead further the longer the reading stays sequential.
      constexpr std::size_t least = 512;
      constexpr std::size_t most = 64 << 10;
      const bool nearby =
          position_ >= buffer_start_ && position_ <= buffer_start_ + buffer_.size() + 8 * least;
      const std::size_t ahead = nearby ? std::clamp(2 * buffer_.size(), least, most) : least;
      if (out.size() >= most) {
        source_->read(position_, out);
        position_ += out.size();
        return;
      }
      buffer_start_ = position_;
      buffer_.resize(std::max(cheap_bytes_at(*source_, position_, std::min(ahead, remaining())), out.size()));
      source_->read(position_, writable_bytes(buffer_));
    }
    const std::size_t at = position_ - buffer_start_;
    const std::size_t count = std::min(out.size(), buffer_.size() - at);
    std::memcpy(out.data(), buffer_.data() + at, count);
    position_ += count;
    out = out.subspan(count);
  }
}

std::string Cursor::read_string(std::uint64_t count) {
  require(count);
  if (is_buffered(count))
    return buffer_.substr(std::exchange(position_, position_ + count) - buffer_start_, count);
  // Grown in steps: the size of a compressed source is only a claim until it has been read.
  constexpr std::uint64_t step = 16 << 20;
  std::string bytes;
  while (bytes.size() < count) {
    const std::size_t done = bytes.size();
    bytes.resize(std::min(count, done + step));
    read(writable_bytes(bytes).subspan(done));
  }
  return bytes;
}

std::string Cursor::read_line() {
  std::string line;
  for (char letter = read<char>(); letter != '\n'; letter = read<char>()) line += letter;
  return line;
}

}  // namespace ckpt
