#pragma once

// Readers take more than they need, to save calls or to look for a signature. In a pack that would decode
// tensors for nothing, and let damage to one keep the whole file from opening.

#include <cstdint>
#include <string>

#include "ckpt/tensor.h"

namespace ckpt {

/// For a storage that keeps its tensors apart from the bytes around them.
class KeepsTensorsApart {
 public:
  struct Part {
    /// What is left of it.
    std::uint64_t size;
    bool is_tensor;
  };

  virtual ~KeepsTensorsApart() = default;
  virtual Part part_at(std::uint64_t offset) const = 0;
};

/// How many of `count` bytes from `offset` on come at the price of the first.
std::uint64_t cheap_bytes_at(const Storage& storage, std::uint64_t offset, std::uint64_t count);

/// Up to `count` bytes to look for a signature in. Those that are known to be a tensor's may be zeros.
std::string peek(const Storage& storage, std::uint64_t offset, std::uint64_t count);

}  // namespace ckpt
