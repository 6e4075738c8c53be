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
  /// The `excluded` symbols get no probability.
  explicit SoftmaxOutput(const Parameter& projection, const Parameter* bias = nullptr, Tokens excluded = {})
      : projection_(projection), bias_(bias), excluded_(std::move(excluded)) {}

  TokenLoss loss(const at::Tensor& features, std::span<const std::int64_t> targets, double smoothing,
                 Mode mode) const override;
  std::int64_t working_bytes(std::int64_t tokens) const override;
  at::Tensor logits(const at::Tensor& features) const override;

 private:
  /// As [symbol, channel].
  virtual at::Tensor weight() const { return projection_.value; }
  /// Undefined for none.
  at::Tensor bias() const;

  const Parameter& projection_;
  const Parameter* bias_;
  Tokens excluded_;
};

}  // namespace ckpt::train
