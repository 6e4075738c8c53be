#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ckpt/diff.h"
#include "kernels/simd.h"

namespace ckpt {

/// Two tensors of one shape.
struct TensorPair {
  const Tensor* before;
  const Tensor* after;
  /// Read all of both to see how far they moved, rather than stop at the first difference.
  bool measure;
};

struct Comparison {
  /// Bit for bit within a dtype, and by value across dtypes. Null if they cannot be read to the end.
  std::optional<bool> equal;
  std::optional<simd::Products> products;
  /// They were measured, and each value is within the tolerance.
  bool is_close = false;
};

std::vector<Comparison> compare(std::span<const TensorPair> pairs, const std::optional<Tolerance>& tolerance,
                                Progress& progress);

void add_to(simd::Products& total, const simd::Products& part);
Movement movement_of(const simd::Products& products);

}  // namespace ckpt
