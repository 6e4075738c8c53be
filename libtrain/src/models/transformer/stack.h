#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "models/transformer/layer.h"

namespace ckpt::train {

/// What a stack has seen and may see, between calls.
struct StackState {
  Visibility visible;
  std::vector<LayerCache> layers;
  std::int64_t earlier_tokens = 0;
};

struct StackShape {
  std::int64_t max_positions = 0;
  bool has_final_norm = false;
  /// Of the encoder, if this is a decoder that has one.
  std::optional<std::int64_t> memory_width;
};

/// All of an encoder or decoder between the token embeddings and the output layer.
class TransformerStack {
 public:
  /// The options must outlive it.
  TransformerStack(const Scope& scope, const StackOptions& options, const BlockOptions& blocks,
                   const StackShape& shape);

  /// `memory` is the encoder's output, if the stack attends to one.
  StackState start(Visibility visible, const at::Tensor& memory = {}) const;
  /// Runs `tokens` [row, time] with their embeddings through the layers, and adds them to `state`.
  at::Tensor operator()(const at::Tensor& tokens, const at::Tensor& embedded, StackState& state,
                        Mode mode) const;

  /// The elements that a training pass keeps for each token, which sees `keys` tokens in all.
  std::int64_t activations_per_token(std::int64_t keys) const;

 private:
  const StackOptions& options_;
  const BlockOptions& blocks_;
  bool has_memory_;
  std::optional<PositionEmbedding> positions_;
  std::optional<LayerNorm> embedding_norm_;
  std::vector<TransformerLayer> layers_;
  std::optional<LayerNorm> final_norm_;
};

/// For Visibility: every token of `tokens` [row, time] but padding.
at::Tensor real_tokens(const at::Tensor& tokens);
/// For Visibility: the real tokens up to the query's own.
at::Tensor real_tokens_so_far(const at::Tensor& tokens);

}  // namespace ckpt::train
