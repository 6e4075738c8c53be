#pragma once

// The arithmetic of a merge, as lazy float32 tensors. A weight is a matrix of shape[0] rows, whatever its
// rank.

#include "ckpt/progress.h"
#include "ckpt/tensor.h"

namespace ckpt {

/// weight + scale * left * right, where `left` is [rows, rank] and `right` is [rank, columns].
Tensor add_low_rank(const Tensor& weight, const Tensor& left, const Tensor& right, float scale);

enum class Outputs : std::uint8_t { rows, columns };

/// DoRA: each output's weights, scaled to the norm that `magnitude` gives. Reads the weight once, now.
Tensor with_magnitude(const Tensor& weight, const Tensor& magnitude, Outputs outputs, Progress& progress);

}  // namespace ckpt
