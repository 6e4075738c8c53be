#pragma once

#include <memory>
#include <optional>

#include "models/conv_s2s/stack.h"
#include "models/model.h"

namespace ckpt::train::conv_s2s {

/// An encoder's output. A language model's is empty.
struct Memory {
  KeyValues states;
  std::vector<Span> sequences;
};

/// What the translation model and the language model share: a decoder's stack and its way out.
class DecoderModel : public Model {
 public:
  const OutputLayer& output() const override { return *output_; }
  at::Tensor initial_weights() const override;
  void upgrade(StoredWeights& weights) const override;

 protected:
  /// Declares the stack, as the release of fairseq that wrote `context.stored` had it.
  void declare_stack(StackOptions options, const ModelContext& context);
  /// Declares a projection to `width`, and a softmax after it.
  void declare_softmax(std::int64_t width, bool shares_embedding);

  at::Tensor decode(const PackedTokens& input, const Memory& memory, Mode mode) const;
  std::unique_ptr<Decoder> start_steps(Memory memory) const;
  std::int64_t decoder_bytes(std::int64_t tokens, std::int64_t element_bytes) const;

  std::optional<Stack> decoder_;
  std::unique_ptr<OutputLayer> output_;

 private:
  class StepDecoder;

  at::Tensor leave(const at::Tensor& hidden, Timeline& timeline, Mode mode) const;

  /// An adaptive softmax does without.
  std::optional<NormedLinear> exit_;
};

}  // namespace ckpt::train::conv_s2s
