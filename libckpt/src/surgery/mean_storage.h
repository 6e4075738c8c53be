#pragma once

#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// The element-wise mean of floating tensors of one size, summed in double and rounded to `dtype` as it is
/// read.
StoragePtr mean_of(std::vector<Tensor> tensors, DType dtype);

}  // namespace ckpt
