#pragma once

// The operations of Backend::cuda.

#include <ATen/core/Tensor.h>

#include "gpu/kernels.h"
#include "nn/ops.h"

namespace ckpt::train::cuda {

/// The name of each launch in LibTorch's profiler.
inline constexpr const char* launch_label = "ckpt::kernel";

/// In the type of `like`, and on its device.
void run(const gpu::Kernel& kernel, const at::Tensor& like);

/// Null for an undefined tensor. Any other must be contiguous.
void* address_of(const at::Tensor& tensor);
float* floats_of(const at::Tensor& tensor);

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                  const Epilogue& epilogue);
at::Tensor layer_norm(const at::Tensor& input, const NormWeights& norm);

}  // namespace ckpt::train::cuda
