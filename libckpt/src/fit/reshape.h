#pragma once

#include <span>

#include "ckpt/tensor.h"

namespace ckpt {

/// The last two dimensions, swapped.
Tensor matrix_transposed(const Tensor& tensor);

/// `count` indices of one dimension, from `first` on.
Tensor narrowed(Tensor tensor, std::size_t axis, std::int64_t first, std::int64_t count);

/// The parts end to end along one dimension. Null if their dtypes or their other dimensions differ.
std::optional<Tensor> joined_along(std::span<const Tensor> parts, std::size_t axis);

/// `base`, with the values of `top` at the indices that both have. They have one dtype and rank.
Tensor overlaid(const Tensor& base, Tensor top);

}  // namespace ckpt
