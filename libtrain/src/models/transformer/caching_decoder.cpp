#include "models/transformer/caching_decoder.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

namespace ckpt::train {

CachingDecoder::CachingDecoder(const TransformerStack& stack, Ends ends, const Memory& memory)
    : stack_(stack), ends_(std::move(ends)), caches_(stack.start_decoding(memory)) {
  if (memory.states.defined()) sources_.emplace(memory.sequences);
}

at::Tensor CachingDecoder::advance(const at::Tensor& tokens) {
  const std::int64_t rows = tokens.size(0);
  const at::Tensor newest = at::arange(stored_, stored_ + rows, tokens.options()).unsqueeze(1);
  stored_ += rows;
  lineage_ = lineage_.defined() ? at::cat({lineage_, newest}, 1) : newest;

  const std::int64_t earlier = lineage_.size(1) - 1;
  const LayerMasks masks{KeyLists{lineage_}, sources_ ? sources_->seen_by(rows) : SequencePairs()};
  const at::Tensor hidden = stack_.step(ends_.embed(tokens, earlier), earlier, masks, caches_,
                                        keeps_attention_ ? &attention_ : nullptr);
  return ends_.narrowing ? (*ends_.narrowing)(hidden) : hidden;
}

void CachingDecoder::keep_sentences(const at::Tensor& sentences) {
  if (sources_) sources_->keep(sentences);
}

void CachingDecoder::keep_attention() {
  if (!sources_ || caches_.empty()) Decoder::keep_attention();
  keeps_attention_ = true;
}

}  // namespace ckpt::train
