#include "models/transformer/layer.h"

#include <ATen/TensorOperators.h>

namespace ckpt::train {

TransformerLayer::TransformerLayer(const Scope& scope, const StackOptions& stack, const BlockOptions& blocks,
                                   std::optional<std::int64_t> memory_width)
    : blocks_(blocks),
      pre_norm_(stack.pre_norm),
      self_{{scope / "self_attn", stack.width, stack.width, stack.heads, blocks.attention_dropout},
            {scope / "self_attn_layer_norm", stack.width}},
      cross_(memory_width ? std::optional(AttentionBlock{{scope / "encoder_attn", stack.width, *memory_width,
                                                          stack.heads, blocks.attention_dropout},
                                                         {scope / "encoder_attn_layer_norm", stack.width}})
                          : std::nullopt),
      expand_(scope / "fc1", stack.width, stack.ffn_width),
      contract_(scope / "fc2", stack.ffn_width, stack.width),
      feed_forward_norm_(scope / "final_layer_norm", stack.width) {}

template <typename Block>
at::Tensor TransformerLayer::residual(const at::Tensor& input, const LayerNorm& norm, Mode mode,
                                      Block block) const {
  const at::Tensor sum = input + dropout(block(pre_norm_ ? norm(input) : input), blocks_.dropout, mode);
  return pre_norm_ ? sum : norm(sum);
}

at::Tensor TransformerLayer::operator()(const at::Tensor& input, LayerCache& cache, const Visibility& visible,
                                        Mode mode) const {
  at::Tensor hidden = residual(input, self_.norm, mode, [&](const at::Tensor& x) {
    cache.own.extend(self_.attention.project(x));
    return self_.attention(x, cache.own, visible.own, mode);
  });
  if (cross_) {
    hidden = residual(hidden, cross_->norm, mode, [&](const at::Tensor& x) {
      return cross_->attention(x, cache.memory, visible.memory, mode);
    });
  }
  return residual(hidden, feed_forward_norm_, mode, [&](const at::Tensor& x) {
    return contract_(dropout(blocks_.activation(expand_(x)), blocks_.activation_dropout, mode));
  });
}

}  // namespace ckpt::train
