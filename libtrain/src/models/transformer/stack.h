#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "checkpoints/saved_run.h"
#include "models/transformer/layer.h"

namespace ckpt::train {

struct StackShape {
  std::int64_t max_positions = 0;
  bool has_final_norm = false;
  /// Of the encoder, if this is a decoder that has one.
  std::optional<std::int64_t> memory_width;
};

/// An encoder's output.
struct Memory {
  /// As [token, channel].
  at::Tensor states;
  std::vector<Span> sequences;
};

/// What one layer of a decoder keeps from step to step.
struct LayerCache {
  KeyValues memory;
  KvCache past;
};

/// All of an encoder or decoder between the token embeddings and the output layer. Each token of a decoder
/// sees only those up to itself.
class TransformerStack {
 public:
  /// The options must outlive it.
  TransformerStack(const Scope& scope, const StackOptions& options, const BlockOptions& blocks,
                   const StackShape& shape);

  /// Runs whole sequences, whose tokens have these embeddings [token, channel].
  at::Tensor operator()(const PackedTokens& input, const at::Tensor& embedded, Mode mode,
                        const Memory& memory = {}) const;

  std::vector<LayerCache> start_decoding(const Memory& memory) const;
  /// Runs one more token of each hypothesis, after `earlier` ones. `alignment`, if not null, gets the weights
  /// of the last layer's attention to the encoder.
  at::Tensor step(const at::Tensor& embedded, std::int64_t earlier, const LayerMasks& masks,
                  std::vector<LayerCache>& caches, at::Tensor* alignment) const;

  /// The most elements that a training pass holds for a sequence of `length`, and of `memory_length` in the
  /// encoder.
  std::int64_t activations(std::int64_t length, std::int64_t memory_length = 0) const;

 private:
  /// What a layer holds on a GPU beyond what it holds on a CPU.
  std::int64_t gpu_activations(std::int64_t length, std::int64_t memory_length) const;
  at::Tensor enter(const at::Tensor& embedded, std::span<const std::int64_t> positions, Mode mode) const;

  const StackOptions& options_;
  const BlockOptions& blocks_;
  bool has_memory_;
  std::optional<PositionEmbedding> positions_;
  std::optional<LayerNorm> embedding_norm_;
  std::vector<TransformerLayer> layers_;
  std::optional<LayerNorm> final_norm_;
};

/// The rows of `hidden` for the tokens of `input` that have a target.
at::Tensor predicting_rows(const at::Tensor& hidden, const PackedTokens& input);

/// The positions of a stack that must take `needed`. A learned table in `stored` keeps its size, so that a
/// run may use fewer positions than it has; `flag` is what to lower if it has too few.
std::int64_t positions_for(std::int64_t needed, const StoredWeights* stored, const std::string& table,
                           std::string_view flag);

}  // namespace ckpt::train
