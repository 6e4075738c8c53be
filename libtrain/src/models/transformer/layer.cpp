#include "models/transformer/layer.h"

namespace ckpt::train {

TransformerLayer::TransformerLayer(const Scope& scope, const StackOptions& stack, const BlockOptions& blocks,
                                   std::optional<std::int64_t> memory_width)
    : blocks_(blocks),
      pre_norm_(stack.pre_norm),
      self_{{scope / "self_attn", stack.width, stack.width, stack.heads},
            {scope / "self_attn_layer_norm", stack.width}},
      cross_(memory_width ? std::optional(AttentionBlock{
                                {scope / "encoder_attn", stack.width, *memory_width, stack.heads},
                                {scope / "encoder_attn_layer_norm", stack.width}})
                          : std::nullopt),
      expand_(scope / "fc1", stack.width, stack.ffn_width),
      contract_(scope / "fc2", stack.ffn_width, stack.width),
      feed_forward_norm_(scope / "final_layer_norm", stack.width) {}

/// `block` ends in a projection, which also does the dropout, the addition and a norm that follows.
template <typename Block>
at::Tensor TransformerLayer::residual(const at::Tensor& input, const LayerNorm& norm, Mode mode,
                                      Block block) const {
  Epilogue epilogue{.dropout = in_mode(blocks_.dropout, mode), .residual = input};
  if (!pre_norm_) epilogue.norm = norm.weights();
  return block(pre_norm_ ? norm(input) : input, epilogue);
}

at::Tensor TransformerLayer::operator()(const at::Tensor& input, const KeyValues& memory,
                                        const LayerMasks& masks, Mode mode, KvCache* past,
                                        at::Tensor* alignment) const {
  const double attention_dropout = in_mode(blocks_.attention_dropout, mode);
  at::Tensor hidden = residual(input, self_.norm, mode, [&](const at::Tensor& x, const Epilogue& epilogue) {
    const KeyValues own = self_.attention.project(x);
    return self_.attention(x, past ? past->append(own) : own, masks.self, attention_dropout, epilogue);
  });
  if (cross_) {
    hidden = residual(hidden, cross_->norm, mode, [&](const at::Tensor& x, const Epilogue& epilogue) {
      if (alignment) *alignment = cross_->attention.weights(x, memory, std::get<SequencePairs>(masks.cross));
      return cross_->attention(x, memory, masks.cross, attention_dropout, epilogue);
    });
  }
  return residual(hidden, feed_forward_norm_, mode, [&](const at::Tensor& x, const Epilogue& epilogue) {
    return contract_(expand_(x, {blocks_.activation, in_mode(blocks_.activation_dropout, mode)}), epilogue);
  });
}

}  // namespace ckpt::train
