#pragma once

#include "gpu/block.h"
#include "kernels/dropout_mask.h"

namespace ckpt::train::gpu {

/// The hashes of `mask[row]` and of the CPU's VectorDropout, an element at a time.
class RowDropout {
 public:
  CKPT_DEVICE RowDropout(const kernels::DropoutMask& mask, std::int64_t row)
      : key_(mask.key + static_cast<std::uint64_t>(row + 1) * 0x9E3779B97F4A7C15),
        threshold_(static_cast<std::uint32_t>(double{mask.probability} * UINT32_MAX)),
        scale_(mask.probability < 1 ? 1 / (1 - mask.probability) : 0) {
    key_ = (key_ ^ (key_ >> 30)) * 0xBF58476D1CE4E5B9;
    key_ = (key_ ^ (key_ >> 27)) * 0x94D049BB133111EB;
    key_ ^= key_ >> 31;
  }

  CKPT_DEVICE float operator()(float value, std::int64_t column) const {
    if (threshold_ == 0) return value;
    auto hash = static_cast<std::uint32_t>(key_ + column);
    hash = (hash ^ (hash >> 16)) * 0x85EBCA6B;
    hash = (hash ^ (hash >> 13) ^ static_cast<std::uint32_t>(key_ >> 32)) * 0xC2B2AE35;
    return hash < threshold_ ? 0 : value * scale_;
  }

 private:
  std::uint64_t key_;
  std::uint32_t threshold_;
  float scale_;
};

}  // namespace ckpt::train::gpu
