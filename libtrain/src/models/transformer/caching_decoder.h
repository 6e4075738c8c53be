#pragma once

#include <functional>
#include <vector>

#include "models/model.h"
#include "models/transformer/stack.h"
#include "nn/sources.h"

namespace ckpt::train {

/// Runs a decoder's stack a token at a time. Keys and values stay where they were first put in the KV cache.
/// Only the lists of who sees them follow the beams.
class CachingDecoder : public Decoder {
 public:
  /// What the model does before and after its stack.
  struct Ends {
    /// Takes one token of each row, and the number of those before it.
    std::function<at::Tensor(const at::Tensor& tokens, std::int64_t earlier)> embed;
    /// Null if the stack's output is the features.
    const Linear* narrowing = nullptr;
  };

  /// A language model has no `memory`.
  CachingDecoder(const TransformerStack& stack, Ends ends, const Memory& memory = {});

  at::Tensor advance(const at::Tensor& tokens) override;
  void keep_rows(const at::Tensor& rows) override { lineage_ = lineage_.index_select(0, rows); }
  void keep_sentences(const at::Tensor& sentences) override;
  void keep_attention() override;
  at::Tensor attention() const override { return attention_; }

 private:
  const TransformerStack& stack_;
  Ends ends_;
  std::vector<LayerCache> caches_;
  std::optional<Sources> sources_;
  /// Where in the caches each row's tokens are, as [row, time].
  at::Tensor lineage_;
  std::int64_t stored_ = 0;
  bool keeps_attention_ = false;
  at::Tensor attention_;
};

}  // namespace ckpt::train
