#pragma once

// The lazy tensors that mappings make.

#include <functional>
#include <span>
#include <vector>

#include "models/mapping.h"

namespace ckpt {

/// The rows of fairseq's tables of positions that come before the first real token's.
inline constexpr std::int64_t reserved_positions = 2;

/// A tensor of one repeated value.
Tensor filled(float value, DType dtype, const Shape& shape);
Tensor contiguous(const Tensor& tensor);
/// The rows of one after those of another, in the dtype of the first. Throws if the rows differ in shape.
Tensor stacked(const std::vector<Tensor>& tensors);

/// Computes one row of the result from one row of a matrix.
using RowFunction = std::function<void(std::span<const float> row, std::span<std::byte> result)>;
/// A tensor of this dtype and shape, whose first dimension is that of `matrix`.
Tensor map_rows(const Tensor& matrix, DType dtype, Shape shape, RowFunction function);

std::vector<float> read_floats(const Tensor& tensor);
bool same_values(const Tensor& left, const Tensor& right);

/// The vectors of so many positions, from the first real token's on.
Tensor sinusoids(Positions kind, std::int64_t positions, std::int64_t width, DType dtype);
/// The same with fairseq's reserved rows in front.
Tensor with_reserved_rows(const Tensor& positions);

/// Takes a stack's learned positions from fairseq's weights, or else computes as many as `limit` says.
/// They start at the first real token's.
Tensor take_positions(Mapping& mapping, const std::string& prefix, std::string_view limit,
                      const Tensor& embedding);

/// A table with a row for each symbol, in the numbering of the mapping's target. A special token that
/// transformers lacks has the mean of the rows in fairseq's.
Tensor renumbered(const Tensor& table, const SpecialIds& specials, Direction direction);

}  // namespace ckpt
