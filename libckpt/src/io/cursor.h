#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "ckpt/tensor.h"

namespace ckpt {

/// Reads a storage from front to back through a buffer. Every length is checked against what is left before
/// anything is allocated; reading past the end throws Truncated.
class Cursor {
 public:
  explicit Cursor(StoragePtr source, std::uint64_t position = 0);

  const StoragePtr& source() const { return source_; }
  std::uint64_t position() const { return position_; }
  std::uint64_t remaining() const { return size_ - position_; }
  void seek(std::uint64_t position);
  void skip(std::uint64_t count);
  /// Skips `count` bytes, and returns them unread.
  StoragePtr take(std::uint64_t count);

  void read(std::span<std::byte> out);
  std::string read_string(std::uint64_t count);
  /// Up to the next newline, which is consumed and left out.
  std::string read_line();

  /// A little-endian number.
  template <typename Number>
  Number read() {
    Number number;
    if (is_buffered(sizeof number)) {
      std::memcpy(&number, &buffer_[position_ - buffer_start_], sizeof number);
      position_ += sizeof number;
    } else {
      read(as_writable_bytes(std::span(&number, 1)));
    }
    return number;
  }

 private:
  void require(std::uint64_t count) const;
  bool is_buffered(std::uint64_t count) const {
    return position_ >= buffer_start_ && position_ + count <= buffer_start_ + buffer_.size();
  }

  StoragePtr source_;
  std::uint64_t size_;
  std::uint64_t position_ = 0;
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
};

}  // namespace ckpt
