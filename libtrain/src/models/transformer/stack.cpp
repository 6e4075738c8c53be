#include "models/transformer/stack.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/rand.h>
#include <fmt/format.h>

#include <cmath>

#include "ckpt/error.h"
#include "nn/backend.h"
#include "nn/recompute.h"

namespace ckpt::train {

TransformerStack::TransformerStack(const Scope& scope, const StackOptions& options,
                                   const BlockOptions& blocks, const StackShape& shape)
    : options_(options), blocks_(blocks), has_memory_(shape.memory_width) {
  if (options.width % options.heads != 0)
    throw Error(fmt::format("--{0}-embed-dim {1} must be a multiple of --{0}-attention-heads {2}",
                            options.side, options.width, options.heads));
  using enum PositionEmbedding::Kind;
  if (blocks.has_positions)
    positions_.emplace(scope / "embed_positions", shape.max_positions, options.width,
                       options.learned_positions ? learned
                       : blocks.is_marian        ? marian_sinusoids
                                                 : sinusoids);
  if (blocks.normalizes_embeddings) embedding_norm_.emplace(scope / "layernorm_embedding", options.width);
  for (std::int64_t index = 0; index < options.layers; ++index)
    layers_.emplace_back(scope / "layers" / std::to_string(index), options, blocks, shape.memory_width);
  if (shape.has_final_norm) final_norm_.emplace(scope / "layer_norm", options.width);
}

at::Tensor TransformerStack::enter(const at::Tensor& embedded, std::span<const std::int64_t> positions,
                                   Mode mode) const {
  at::Tensor hidden = blocks_.scales_embeddings ? embedded * std::sqrt(options_.width) : embedded;
  if (positions_) hidden = hidden + (*positions_)(positions, hidden.options());
  if (embedding_norm_) hidden = (*embedding_norm_)(hidden);
  return dropout(hidden, blocks_.dropout, mode);
}

at::Tensor TransformerStack::operator()(const PackedTokens& input, const at::Tensor& embedded, Mode mode,
                                        const Memory& memory) const {
  const LayerMasks masks{SequencePairs{input.sequences, input.sequences, options_.side == "decoder"},
                         SequencePairs{input.sequences, memory.sequences}};
  std::vector<at::Tensor> states{enter(embedded, input.positions, mode)};
  if (has_memory_) states.push_back(memory.states);

  const double layerdrop = in_mode(options_.layerdrop, mode);
  for (const TransformerLayer& layer : layers_) {
    if (layerdrop > 0 && at::rand({}).item<double>() < layerdrop) continue;
    const Pass pass = [&layer, masks, mode](const std::vector<at::Tensor>& inputs) {
      return layer(inputs.front(), layer.project_memory(inputs.back()), masks, mode);
    };
    states.front() = blocks_.recomputes_layers ? recomputed(pass, states) : pass(states);
  }
  return final_norm_ ? (*final_norm_)(states.front()) : states.front();
}

std::vector<LayerCache> TransformerStack::start_decoding(const Memory& memory) const {
  std::vector<LayerCache> caches;
  for (const TransformerLayer& layer : layers_) caches.push_back({layer.project_memory(memory.states)});
  return caches;
}

at::Tensor TransformerStack::step(const at::Tensor& embedded, std::int64_t earlier, const LayerMasks& masks,
                                  std::vector<LayerCache>& caches, at::Tensor* alignment) const {
  at::Tensor hidden = enter(embedded, std::array{first_position + earlier}, Mode::evaluation);
  for (std::size_t index = 0; index < layers_.size(); ++index)
    hidden = layers_[index](hidden, caches[index].memory, masks, Mode::evaluation, &caches[index].past,
                            index + 1 == layers_.size() ? alignment : nullptr);
  return final_norm_ ? (*final_norm_)(hidden) : hidden;
}

std::int64_t TransformerStack::activations(std::int64_t length, std::int64_t memory_length) const {
  // A block keeps its input before and after the norm. Attention also keeps queries, keys, values and what it
  // attended to, and the feed-forward block its wide activations, and their slopes unless their sign tells.
  const std::int64_t narrow = length * options_.width;
  const std::int64_t wide = length * options_.ffn_width;
  const std::int64_t cross = has_memory_ ? 4 * narrow + 2 * memory_length * options_.width : 0;
  const std::int64_t layer = 8 * narrow + cross + (blocks_.activation == Activation::relu ? 1 : 2) * wide +
                             gpu_activations(length, memory_length);
  const std::int64_t kept =
      blocks_.recomputes_layers ? options_.layers * narrow + layer : options_.layers * layer;
  const std::int64_t gradients_under_way = 2 * wide + 2 * narrow;
  return kept + 3 * narrow + gradients_under_way;
}

std::int64_t TransformerStack::gpu_activations(std::int64_t length, std::int64_t memory_length) const {
  const Backend backend = PlannedBackend::current();
  if (backend == Backend::vector) return 0;
  const std::int64_t narrow = length * options_.width;
  const std::int64_t wide = length * options_.ffn_width;
  std::int64_t elements = 0;
  if (backend == Backend::plain) {
    // LibTorch's dropout keeps a byte for each element, which is half an element at most, and its output.
    if (blocks_.dropout > 0) elements += (has_memory_ ? 3 : 2) * narrow / 2;
    if (blocks_.activation_dropout > 0)
      elements += wide / 2 + (blocks_.activation == Activation::relu ? wide : 0);
  }
  // Attention that may not take packed rows keeps padded operands in place of the packed ones, and its
  // output in both forms. If no fused kernel fits, it keeps its weights too.
  const bool is_odd = options_.width / options_.heads % 8 != 0;
  if (is_odd || blocks_.attention_dropout > 0) elements += (has_memory_ ? 2 : 1) * narrow;
  if (is_odd) elements += 3 * options_.heads * length * (length + memory_length);
  return elements;
}

at::Tensor predicting_rows(const at::Tensor& hidden, const PackedTokens& input) {
  if (input.predicting.size() == input.tokens.size()) return hidden;
  return hidden.index_select(0, to_tensor(input.predicting, hidden.device()));
}

std::int64_t positions_for(std::int64_t needed, const StoredWeights* stored, const std::string& table,
                           std::string_view flag) {
  if (!stored) return needed;
  const auto found =
      std::ranges::find_if(stored->tensors, [&](const auto& entry) { return entry.first.ends_with(table); });
  if (found == stored->tensors.end() || found->second.shape.size() != 2) return needed;
  const std::int64_t learned = found->second.shape[0] - first_position;
  if (learned < needed)
    throw Error(stored->file,
                fmt::format("it has learned {} positions, but samples may have {} tokens; lower {}", learned,
                            needed, flag));
  return learned;
}

}  // namespace ckpt::train
