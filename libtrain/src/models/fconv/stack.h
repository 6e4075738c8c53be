#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "models/fconv/attention.h"

namespace ckpt::train::fconv {

/// The tokens that go through a stack together.
struct Input {
  /// Each [token].
  at::Tensor tokens;
  at::Tensor positions;
  /// A layer that will be run again keeps it until the backward pass.
  std::shared_ptr<Timeline> timeline;
  Mode mode = Mode::evaluation;
};

/// Embeddings, then layers of gated convolution and attention: an encoder or a decoder.
class Stack {
 public:
  Stack(const Scope& scope, StackOptions options, std::int64_t symbols, std::int64_t position_rows);

  /// Of an encoder: what the decoder's attention starts from, as [token, channel]. The gradient that flows
  /// back into the layers is multiplied by `gradient_scale`.
  KeyValues encode(const Input& input, double gradient_scale) const;
  /// Of a decoder: an entry for each layer, which is undefined if that does not attend to the prompt.
  std::vector<KeyValues> read(const KeyValues& encoded, Timeline& timeline) const;
  at::Tensor decode(const Input& input, std::span<const KeyValues> prompts) const;

  const StackOptions& options() const { return options_; }

 private:
  /// fairseq registers one part of all the layers, and then the next part.
  struct Layer {
    std::optional<Linear> shortcut;
    const Parameter* kernel = nullptr;
    const Parameter* bias = nullptr;
    std::optional<PromptAttention> prompt_attention;
    std::optional<SelfAttention> self_attention;
    std::optional<Linear> query;
  };

  std::vector<Layer> declare_layers(const Scope& scope) const;
  at::Tensor embed(const Input& input) const;
  at::Tensor run_layers(const at::Tensor& embedded, const Input& input,
                        std::span<const KeyValues> prompts) const;
  at::Tensor run_layer(const Layer& layer, const at::Tensor& below, const at::Tensor& embedded,
                       const KeyValues& prompt, const Input& input) const;

  StackOptions options_;
  // In fairseq's order, which numbers the optimizer's state.
  Embedding tokens_;
  Embedding positions_;
  Linear entrance_;
  std::vector<Layer> layers_;
  Linear exit_;
};

}  // namespace ckpt::train::fconv
