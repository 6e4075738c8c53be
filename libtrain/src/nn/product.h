#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/packed.h"

namespace ckpt::train {

enum class Write { over, adding };

/// The type in which to multiply matrices of this tensor's kind: its own if the device has instructions for
/// that, or our kernel widens it block by block. Otherwise fp32, which is ten times as fast as emulating
/// them.
at::ScalarType operand_type(const at::Tensor& tensor);

/// A matrix product by whichever is faster here, LibTorch or our kernel. It records nothing for autograd.
/// On a CPU, that of bf16 operands may be in fp32.
void multiply_into(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right, Write write);
/// In fp32 on a CPU.
at::Tensor multiplied(const at::Tensor& left, const at::Tensor& right);

/// For fp32 or bf16 operands on a CPU, and an fp32 product whose rows are contiguous.
void multiply_by_kernel(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right,
                        Write write);
/// LibTorch gives bf16 to oneDNN, which uses AMX where there is any.
void multiply_by_library(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right,
                         Write write);

/// Keeps our kernels from AVX-512 if LibTorch does without it, as under ATEN_CPU_CAPABILITY=avx2.
void follow_cpu_capability();

/// Whether our kernel is faster than the library on this processor.
bool kernel_is_faster();

/// `weight` is contiguous fp32 [output, input] on a CPU.
kernels::PackedWeight packed(const at::Tensor& weight, kernels::WeightType type);
/// `input` is contiguous fp32 [row, input] on a CPU.
at::Tensor multiplied(const at::Tensor& input, const kernels::PackedWeight& weight);

}  // namespace ckpt::train
