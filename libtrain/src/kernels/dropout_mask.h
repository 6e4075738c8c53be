#pragma once

#include <cstdint>

namespace ckpt::train::kernels {

/// Which elements dropout keeps. That is a hash of the key and of each element's index, so the backward pass
/// works it out again and nothing is stored.
struct DropoutMask {
  float probability = 0;
  std::uint64_t key = 0;

  /// An unrelated mask for each `index`, such as that of a row. The mixing is SplitMix64's.
  constexpr DropoutMask operator[](std::int64_t index) const {
    std::uint64_t mixed = key + static_cast<std::uint64_t>(index + 1) * 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return {probability, mixed ^ (mixed >> 31)};
  }

  /// What the kept elements are multiplied by.
  constexpr float scale() const { return probability < 1 ? 1 / (1 - probability) : 0; }
};

}  // namespace ckpt::train::kernels
