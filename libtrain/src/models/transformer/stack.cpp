#include "models/transformer/stack.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/rand.h>
#include <fmt/format.h>

#include <cmath>

#include "ckpt/error.h"

namespace ckpt::train {

TransformerStack::TransformerStack(const Scope& scope, const StackOptions& options,
                                   const BlockOptions& blocks, const StackShape& shape)
    : options_(options), blocks_(blocks), has_memory_(shape.memory_width) {
  if (options.width % options.heads != 0)
    throw Error(fmt::format("--{0}-embed-dim {1} must be a multiple of --{0}-attention-heads {2}",
                            options.side, options.width, options.heads));
  if (blocks.has_positions)
    positions_.emplace(scope / "embed_positions", shape.max_positions, options.width,
                       options.learned_positions);
  if (blocks.normalizes_embeddings) embedding_norm_.emplace(scope / "layernorm_embedding", options.width);
  for (std::int64_t index = 0; index < options.layers; ++index)
    layers_.emplace_back(scope / "layers" / std::to_string(index), options, blocks, shape.memory_width);
  if (shape.has_final_norm) final_norm_.emplace(scope / "layer_norm", options.width);
}

StackState TransformerStack::start(Visibility visible, const at::Tensor& memory) const {
  StackState state{std::move(visible)};
  for (const TransformerLayer& layer : layers_)
    state.layers.push_back({.memory = has_memory_ ? layer.project_memory(memory) : KeyValues()});
  return state;
}

at::Tensor TransformerStack::operator()(const at::Tensor& tokens, const at::Tensor& embedded,
                                        StackState& state, Mode mode) const {
  at::Tensor hidden = blocks_.scales_embeddings ? embedded * std::sqrt(options_.width) : embedded;
  if (positions_) hidden = hidden + (*positions_)(tokens, state.earlier_tokens, hidden.options());
  if (embedding_norm_) hidden = (*embedding_norm_)(hidden);
  hidden = dropout(hidden, blocks_.dropout, mode);

  const bool drops_layers = mode == Mode::training && options_.layerdrop > 0;
  for (std::size_t index = 0; index < layers_.size(); ++index) {
    if (drops_layers && at::rand({}).item<double>() < options_.layerdrop) continue;
    hidden = layers_[index](hidden, state.layers[index], state.visible, mode);
  }
  state.earlier_tokens += tokens.size(1);
  return final_norm_ ? (*final_norm_)(hidden) : hidden;
}

std::int64_t TransformerStack::activations_per_token(std::int64_t keys) const {
  // An attention block keeps its input before and after the norm, its queries, keys and values, what it
  // attended to and a dropout mask. With attention dropout it also keeps the weights, their mask and their
  // product.
  const std::int64_t attention = 7 * options_.width * (has_memory_ ? 2 : 1);
  const std::int64_t attention_weights = blocks_.attention_dropout > 0 ? 3 * options_.heads * keys : 0;
  const std::int64_t feed_forward =
      3 * options_.width + (blocks_.activation_dropout > 0 ? 3 : 1) * options_.ffn_width;
  return options_.layers * (attention + attention_weights + feed_forward) + 4 * options_.width +
         2 * options_.ffn_width;
}

at::Tensor real_tokens(const at::Tensor& tokens) { return tokens.ne(pad_token).unsqueeze(1).unsqueeze(1); }

at::Tensor real_tokens_so_far(const at::Tensor& tokens) {
  return real_tokens(tokens).expand({-1, -1, tokens.size(1), -1}).tril();
}

}  // namespace ckpt::train
