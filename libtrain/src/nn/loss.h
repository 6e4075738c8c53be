#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "nn/backend.h"

namespace ckpt::train {

/// In nats and in fp32.
struct TokenLoss {
  /// The sum over the tokens. Only this has a gradient.
  at::Tensor loss;
  /// Of each token, without smoothing.
  at::Tensor nll;
};

/// The label-smoothed cross entropy of `features` [token, channel] projected by `weight` [symbol, channel].
/// It works on some rows at a time, so the logits of all tokens never exist at once. `bias` may be undefined.
TokenLoss projected_cross_entropy(const at::Tensor& features, const at::Tensor& weight,
                                  const at::Tensor& bias, const at::Tensor& targets, double smoothing);

/// The most tokens that projected_cross_entropy takes at a time.
std::int64_t loss_chunk_rows(std::int64_t vocabulary_size, Backend backend);

/// The memory that it takes for so many tokens.
std::int64_t loss_bytes(std::int64_t tokens, std::int64_t vocabulary_size, std::int64_t width);

/// Replaces fp32 `logits` [token, symbol] by their gradient. Returns each token's loss and nll, as [token,
/// 2].
at::Tensor differentiate_logits(const at::Tensor& logits, const at::Tensor& targets, double smoothing);

namespace plain {
at::Tensor differentiate_logits(const at::Tensor& logits, const at::Tensor& targets, double smoothing);
}  // namespace plain

}  // namespace ckpt::train
