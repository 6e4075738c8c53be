#pragma once

#include <ATen/core/Tensor.h>

#include "ckpt/tensor.h"

namespace ckpt::train {

DType dtype_of(at::ScalarType type);

/// A tensor for libckpt to write. A contiguous one on the CPU is not copied, so it must not change until
/// then.
Tensor stored_form(const at::Tensor& tensor);

/// Fills `destination`, which is contiguous, with the values of `stored` from element `first` on.
void read_into(const at::Tensor& destination, const Tensor& stored, std::int64_t first = 0);

}  // namespace ckpt::train
