#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>

#include <cstdint>
#include <span>

#include "data/batch.h"

namespace ckpt::train {

/// Dropout and layerdrop act in training only.
enum class Mode { training, evaluation };

at::Tensor to_tensor(std::span<const std::int64_t> numbers, at::Device device);
at::Tensor to_tensor(const TokenMatrix& matrix, at::Device device);

/// Where the tokens that are not padding lie, counted row after row.
std::vector<std::int64_t> real_positions(const TokenMatrix& matrix);

/// The type in which to multiply matrices of this tensor's kind. Most CPUs have no half-precision arithmetic,
/// and widening is ten times as fast as emulating it.
at::ScalarType product_type(const at::Tensor& tensor);

/// `bias` may be undefined.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);
at::Tensor dropout(const at::Tensor& input, double probability, Mode mode);

/// Scaled dot-product attention on [batch, head, time, channel]. `visible` may be undefined.
at::Tensor attend(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                  const at::Tensor& visible, double dropout_probability, Mode mode);

/// Sums over tokens, in nats and in fp32. Only `loss` has a gradient.
struct TokenLoss {
  at::Tensor loss;
  at::Tensor nll;
};

/// The label-smoothed cross entropy of `features` [token, channel] projected by `weight` [symbol, channel].
/// It works on some rows at a time, so the logits of all tokens never exist at once.
TokenLoss projected_cross_entropy(const at::Tensor& features, const at::Tensor& weight,
                                  const at::Tensor& bias, const at::Tensor& targets, double smoothing);

/// How many tokens projected_cross_entropy takes at a time.
std::int64_t loss_chunk_rows(std::int64_t vocabulary_size);

}  // namespace ckpt::train
