#pragma once

#include <cstdint>
#include <span>

#include "ckpt/progress.h"
#include "ckpt/tensor.h"

namespace ckpt {

/// In a list of rows: one that the tensor does not have.
inline constexpr std::int64_t new_row = -1;

/// What a new row holds: zeros, or the mean of the tensor's rows.
enum class Filler { zero, mean };

/// A floating tensor with these rows of `tensor`, in this order.
Tensor select_rows(const Tensor& tensor, std::span<const std::int64_t> rows, Filler filler,
                   Progress& progress);

/// The same along any dimension, and of any dtype: only floating ones have a mean.
Tensor select_along(const Tensor& tensor, std::size_t axis, std::span<const std::int64_t> indices,
                    Filler filler, Progress& progress);

}  // namespace ckpt
