#pragma once

#include <functional>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// Called, as the mean is read, with the position of a tensor that holds NaN or infinity.
using NonFiniteTerm = std::function<void(std::size_t term, bool has_nan)>;

/// The element-wise mean of floating tensors of one size, summed in double and rounded to `dtype` as it is
/// read. There is one weight for each tensor.
StoragePtr mean_of(std::vector<Tensor> tensors, std::vector<double> weights, DType dtype,
                   NonFiniteTerm on_non_finite = {});

}  // namespace ckpt
