#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// Changes a block of values, of which the first is element `first` of its tensor. Any thread may call it.
using BlockFunction = std::function<void(std::uint64_t first, std::span<double> values)>;

/// The values of `inputs[0]`, passed through `change` as they are read, and stored as `dtype`. The other
/// inputs are those that `change` reads. Integers must be in the dtype's range.
Tensor computed(std::vector<Tensor> inputs, DType dtype, BlockFunction change = nullptr);

/// Calls `visit(index, value)` for each element.
void for_each_value(const Tensor& tensor, const std::function<void(std::uint64_t, double)>& visit);
std::vector<double> all_values(const Tensor& tensor);

}  // namespace ckpt
