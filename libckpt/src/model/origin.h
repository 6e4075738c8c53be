#pragma once

#include <cstdint>

#include "ckpt/tensor.h"

namespace ckpt {

/// A place in a storage.
struct Origin {
  const Storage* storage = nullptr;
  std::uint64_t offset = 0;
};

/// A storage that passes on a range of another, unchanged.
class PassThrough : public Storage {
 public:
  /// Where its first byte comes from. The storage is null if that is lost.
  virtual Origin passed_on() const = 0;
};

/// A storage whose checksums cover pieces of it, so that a part can be sound where the whole is not.
class CheckedInPieces : public Storage {
 public:
  /// Throws ChecksumMismatch or Truncated if this range is damaged. Reads only what is unread.
  virtual void verify_range(std::uint64_t offset, std::uint64_t size) const = 0;
};

/// Follows a storage down to the file, or whatever else makes its bytes. Reads nothing.
inline Origin origin_of(const Storage& storage) {
  Origin origin{&storage};
  while (const auto* above = dynamic_cast<const PassThrough*>(origin.storage)) {
    const Origin below = above->passed_on();
    origin = {below.storage, origin.offset + below.offset};
  }
  return origin;
}

}  // namespace ckpt
