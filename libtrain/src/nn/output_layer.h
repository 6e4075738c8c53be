#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "nn/loss.h"
#include "nn/ops.h"
#include "nn/parameters.h"

namespace ckpt::train {

/// Turns features [token, channel] into a distribution over the vocabulary.
class OutputLayer {
 public:
  virtual ~OutputLayer() = default;

  /// An adaptive layer never has the whole distribution at hand in training, so it cannot smooth labels.
  virtual bool is_adaptive() const { return false; }
  virtual TokenLoss loss(const at::Tensor& features, std::span<const std::int64_t> targets, double smoothing,
                         Mode mode) const = 0;
  /// The memory that loss() takes for so many tokens.
  virtual std::int64_t working_bytes(std::int64_t tokens) const = 0;

  /// Log-probabilities but for a constant in each row, as [token, symbol] in fp32.
  virtual at::Tensor logits(const at::Tensor& features) const = 0;
};

/// A softmax over one projection to the whole vocabulary.
class SoftmaxOutput : public OutputLayer {
 public:
  explicit SoftmaxOutput(const Parameter& projection, const Parameter* bias = nullptr)
      : projection_(projection), bias_(bias) {}

  TokenLoss loss(const at::Tensor& features, std::span<const std::int64_t> targets, double smoothing,
                 Mode /*mode*/) const override {
    return projected_cross_entropy(features, projection_.value, value_of(bias_),
                                   to_tensor(targets, features.device()), smoothing);
  }

  std::int64_t working_bytes(std::int64_t tokens) const override {
    return loss_bytes(tokens, projection_.shape[0], projection_.shape[1]);
  }

  at::Tensor logits(const at::Tensor& features) const override {
    return train::linear(features, projection_.value, value_of(bias_)).to(at::kFloat);
  }

 private:
  const Parameter& projection_;
  const Parameter* bias_;
};

}  // namespace ckpt::train
