#pragma once

#include <optional>

#include "encodings/encoding.h"

namespace ckpt {

/// Codes, seen as a stack of matrices, and the blocks of them that share a scale. The last may be cut short.
struct Tiling {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 1;
};

/// value = (code - (zero + zero_offset)) * scale, with one scale and zero point for each block.
struct Affine {
  Tensor codes;
  Tensor scales;
  Tiling tiling;
  std::optional<Tensor> zeros;
  float zero_offset = 0;
  /// The block of each column, where the columns were quantized in the order of their activations.
  std::optional<Tensor> groups;

  /// Throws if the parts do not fit one another.
  Tensor values() const;
};

/// One scale for each run of `length` values, whatever the shape.
inline Tiling runs_of(std::int64_t length) { return {1, length, 1, length}; }

/// What the shape of the scales shows: one for the tensor, each row, each group in a row, or each block.
/// Throws if neither that nor the settings give the size of a block.
Tiling tiling_of(const Shape& shape, const Shape& scales, const Value& settings);

}  // namespace ckpt
