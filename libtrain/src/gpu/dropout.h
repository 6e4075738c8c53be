#pragma once

#include "gpu/block.h"
#include "kernels/dropout_mask.h"

namespace ckpt::train::gpu {

/// The CPU's VectorDropout with `mask[row]`, an element at a time.
class RowDropout {
 public:
  CKPT_DEVICE RowDropout(const kernels::DropoutMask& mask, std::int64_t row)
      : key_(mask[row].key),
        threshold_(static_cast<std::uint32_t>(double{mask.probability} * UINT32_MAX)),
        scale_(mask.scale()) {}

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
