#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdint>

namespace ckpt::train {

/// A range of the elements of a flat buffer.
struct FlatRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  at::Tensor of(const at::Tensor& flat) const { return flat.narrow(0, begin, size()); }
  /// The same elements in a buffer that starts at element `origin`.
  FlatRange from(std::int64_t origin) const { return {begin - origin, end - origin}; }
  /// The part that lies in `other`. It may be empty.
  FlatRange within(FlatRange other) const {
    return {std::clamp(begin, other.begin, other.end), std::clamp(end, other.begin, other.end)};
  }
};

}  // namespace ckpt::train
