#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "models/transformer/options.h"
#include "nn/attention.h"

namespace ckpt::train {

/// Which keys a stack's queries may see: among its own tokens, and among the encoder's.
struct LayerMasks {
  AttentionMask self;
  AttentionMask cross;
};

/// Self-attention, then attention to an encoder if `memory_width` is given, then a feed-forward block.
class TransformerLayer {
 public:
  TransformerLayer(const Scope& scope, const StackOptions& stack, const BlockOptions& blocks,
                   std::optional<std::int64_t> memory_width);

  /// Empty if there is no encoder.
  KeyValues project_memory(const at::Tensor& memory) const {
    return cross_ ? cross_->attention.project(memory) : KeyValues();
  }

  /// `input` is [token, channel]. In decoding, `past` has the earlier tokens, and gains these, and
  /// `alignment`, if not null, gets the weights of the attention to the encoder.
  at::Tensor operator()(const at::Tensor& input, const KeyValues& memory, const LayerMasks& masks, Mode mode,
                        KvCache* past = nullptr, at::Tensor* alignment = nullptr) const;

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
