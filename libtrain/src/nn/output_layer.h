#pragma once

#include <ATen/core/Tensor.h>

#include "nn/ops.h"
#include "nn/parameters.h"

namespace ckpt::train {

/// Turns features [token, channel] into a distribution over the vocabulary.
class OutputLayer {
 public:
  virtual ~OutputLayer() = default;

  virtual TokenLoss loss(const at::Tensor& features, const at::Tensor& targets, double smoothing) const = 0;
  /// As [token, symbol], in fp32.
  virtual at::Tensor log_probs(const at::Tensor& features) const = 0;
};

/// A softmax over one projection to the whole vocabulary.
class SoftmaxOutput : public OutputLayer {
 public:
  explicit SoftmaxOutput(const Parameter& projection, const Parameter* bias = nullptr)
      : projection_(projection), bias_(bias) {}

  TokenLoss loss(const at::Tensor& features, const at::Tensor& targets, double smoothing) const override {
    return projected_cross_entropy(features, projection_.value, value_of(bias_), targets, smoothing);
  }

  at::Tensor log_probs(const at::Tensor& features) const override {
    return train::linear(features, projection_.value, value_of(bias_)).log_softmax(-1, at::kFloat);
  }

 private:
  const Parameter& projection_;
  const Parameter* bias_;
};

}  // namespace ckpt::train
