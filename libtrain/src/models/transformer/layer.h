#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "models/transformer/options.h"
#include "nn/attention.h"

namespace ckpt::train {

/// Which keys a stack's queries may see, in a shape that broadcasts to [row, head, query, key].
struct Visibility {
  at::Tensor own;
  at::Tensor memory;
};

/// What one layer attends to.
struct LayerCache {
  /// Its own inputs so far.
  KeyValues own;
  /// The encoder's output, if it is a decoder layer.
  KeyValues memory;
};

/// Self-attention, then attention to an encoder if `memory_width` is given, then a feed-forward block.
class TransformerLayer {
 public:
  TransformerLayer(const Scope& scope, const StackOptions& stack, const BlockOptions& blocks,
                   std::optional<std::int64_t> memory_width);

  KeyValues project_memory(const at::Tensor& memory) const { return cross_->attention.project(memory); }
  /// `input` is [row, time, channel], and follows what `cache` has seen.
  at::Tensor operator()(const at::Tensor& input, LayerCache& cache, const Visibility& visible,
                        Mode mode) const;

 private:
  struct AttentionBlock {
    Attention attention;
    LayerNorm norm;
  };

  template <typename Block>
  at::Tensor residual(const at::Tensor& input, const LayerNorm& norm, Mode mode, Block block) const;

  const BlockOptions& blocks_;
  bool pre_norm_;
  AttentionBlock self_;
  std::optional<AttentionBlock> cross_;
  Linear expand_;
  Linear contract_;
  LayerNorm feed_forward_norm_;
};

}  // namespace ckpt::train
