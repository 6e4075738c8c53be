#pragma once

#include <ATen/core/Tensor.h>

#include "nn/attend.h"
#include "nn/layers.h"

namespace ckpt::train {

/// The keys and values of every token decoded so far, in the order in which they came.
class KvCache {
 public:
  /// Returns all that it now holds.
  KeyValues append(const KeyValues& later);

 private:
  KeyValues buffers_;
  std::int64_t used_ = 0;
};

/// Multi-head attention on [token, channel].
class Attention {
 public:
  Attention(const Scope& scope, std::int64_t width, std::int64_t memory_width, std::int64_t heads);

  KeyValues project(const at::Tensor& memory) const { return {key_(memory), value_(memory)}; }

  at::Tensor operator()(const at::Tensor& input, const KeyValues& memory, const AttentionMask& attention_mask,
                        double dropout, const Epilogue& epilogue) const {
    return output_(attend(query_(input), memory, attention_mask, heads_, dropout), epilogue);
  }

  at::Tensor weights(const at::Tensor& input, const KeyValues& memory, const SequencePairs& pairs) const {
    return attention_weights(query_(input), memory.keys, pairs, heads_);
  }

 private:
  std::int64_t heads_;
  // In fairseq's order, which numbers the optimizer's state.
  Linear key_;
  Linear value_;
  Linear query_;
  Linear output_;
};

}  // namespace ckpt::train
