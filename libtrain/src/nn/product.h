#pragma once

#include <ATen/core/Tensor.h>

namespace ckpt::train {

enum class Write { over, adding };

/// A matrix product by whichever is faster here, LibTorch or our kernel. It records nothing for autograd.
void multiply_into(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right, Write write);
at::Tensor multiplied(const at::Tensor& left, const at::Tensor& right);

/// The same by our kernel: for fp32 on a CPU, and a product whose rows are contiguous.
void multiply_by_kernel(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right,
                        Write write);

}  // namespace ckpt::train
