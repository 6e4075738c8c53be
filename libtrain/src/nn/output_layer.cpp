#include "nn/output_layer.h"

namespace ckpt::train {

TokenLoss SoftmaxOutput::loss(const at::Tensor& features, std::span<const std::int64_t> targets,
                              double smoothing, Mode /*mode*/) const {
  return projected_cross_entropy(features, weight(), bias(), to_tensor(targets, features.device()),
                                 smoothing);
}

std::int64_t SoftmaxOutput::working_bytes(std::int64_t tokens) const {
  return loss_bytes(tokens, projection_.shape[0], projection_.shape[1]);
}

at::Tensor SoftmaxOutput::logits(const at::Tensor& features) const {
  if (projection_.packed) return packed_linear(features, *projection_.packed, bias());
  return train::linear(features, weight(), bias()).to(at::kFloat);
}

at::Tensor SoftmaxOutput::bias() const {
  if (excluded_.empty()) return value_of(bias_);
  // Too low to show in a softmax, yet finite, since label smoothing sums over all symbols.
  constexpr double penalty = -100;
  const at::Tensor penalties = projection_.value.new_zeros({projection_.shape[0]});
  for (const Token token : excluded_) penalties[token].fill_(penalty);
  return bias_ ? bias_->value + penalties : penalties;
}

}  // namespace ckpt::train
