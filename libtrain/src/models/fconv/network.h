#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "models/fconv/stack.h"
#include "nn/output_layer.h"

namespace ckpt::train::fconv {

/// Joins the features of two decoders, each through a gate that looks at both.
class Fusion {
 public:
  Fusion(const Scope& scope, std::int64_t width);

  at::Tensor operator()(const at::Tensor& own, const at::Tensor& pretrained) const;

 private:
  Linear own_gate_;
  Linear pretrained_gate_;
  std::vector<std::pair<Linear, LayerNorm>> joining_;
};

/// An encoder, a decoder and an output layer. If it is fused, it holds another network, which is frozen.
class Network {
 public:
  Network(const Scope& encoders, const Scope& decoder, const Blueprint& blueprint,
          const Blueprint* pretrained = nullptr);

  /// What each decoder layer attends to, followed by the same for the pretrained network.
  std::vector<KeyValues> read_prompts(const Input& source) const;
  at::Tensor features(const Input& target, std::span<const KeyValues> prompts) const;
  const OutputLayer& output() const { return output_; }

 private:
  // In fairseq's order, which numbers the optimizer's state.
  Stack encoder_;
  std::unique_ptr<Network> pretrained_;
  Stack decoder_;
  SoftmaxOutput output_;
  std::optional<Fusion> fusion_;
};

}  // namespace ckpt::train::fconv
