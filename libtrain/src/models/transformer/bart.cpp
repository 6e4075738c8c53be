#include "models/transformer/bart.h"

#include <algorithm>

#include "ckpt/error.h"
#include "model/views.h"
#include "models/transformer/classifier.h"
#include "models/transformer/encoder_decoder.h"
#include "models/transformer/parts.h"

namespace ckpt::train {
namespace {

class Bart : public EncoderDecoder {
 public:
  Bart(EncoderDecoderOptions options, const ClassifierOptions& classifier, const ModelContext& context)
      : EncoderDecoder(std::move(options), context),
        symbols_(context.task.source_dictionary().size()),
        has_mask_(context.task.source_dictionary().find(mask_symbol)) {
    start_as_bert(store_);
    classifier_.emplace(store_, classifier, options_.decoder.width, context);
  }

  /// The decoder reads the sample too, one token behind, and sums it up at the last </s>.
  at::Tensor classify(const TokenMatrix& tokens, Mode mode) const override {
    PackedTokens input = pack(tokens);
    for (const Span& sequence : input.sequences) {
      const auto own = std::span(input.tokens).subspan(sequence.first, sequence.count);
      const auto last_end = std::find(own.rbegin(), own.rend(), eos_token);
      if (last_end == own.rend())
        throw Error("a sample has been cut before its </s>, where BART classifies it",
                    Hint{"raise --max-positions"});
      input.predicting.push_back(sequence.first + (own.rend() - last_end) - 1);
      std::ranges::rotate(own, own.end() - 1);
    }
    return (*classifier_)(decoder_(std::move(input), encoder_(tokens, mode), mode), mode);
  }

  void upgrade(StoredWeights& weights) const override {
    EncoderDecoder::upgrade(weights);
    classifier_->upgrade(weights);
    // Pretraining put <mask> after the dictionary, where a translation task has nothing.
    for (const char* name :
         {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "decoder.output_projection.weight"}) {
      const auto table = weights.tensors.find(name);
      if (!has_mask_ && table != weights.tensors.end() &&
          table->second.shape == Shape{symbols_ + 1, options_.encoder.width})
        table->second = rows_of(table->second, 0, symbols_);
    }
  }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    if (!classifier_->has_head()) return EncoderDecoder::working_bytes(shape, element_bytes);
    const std::int64_t length = shape.padded.source;
    return shape.rows * element_bytes *
           (encoder_.stack().activations(length) + decoder_.stack().activations(length, length));
  }

 private:
  std::int64_t symbols_;
  bool has_mask_;
  std::optional<Classifier> classifier_;
};

}  // namespace

ModelFactory configure_bart(const OptionGroup& in) {
  const EncoderDecoderOptions options = read_encoder_decoder_options(in);
  const ClassifierOptions classifier = read_classifier_options(in);
  return [options, classifier](ModelContext context) {
    if (context.task.labels().count > 0) {
      if (options.output.width != options.decoder.width)
        throw Error("a classification head needs --decoder-output-dim and --decoder-embed-dim to be equal");
      options.in.stored_in("task").record("add_prev_output_tokens", true);
      // In fairseq, --max-positions does not size BART's tables.
      constexpr std::int32_t usual_positions = 1024;
      const std::int32_t positions = std::max(context.max_size.source, context.stored ? 0 : usual_positions);
      context.max_size = {positions, positions};
    }
    return std::make_unique<Bart>(options, classifier, context);
  };
}

}  // namespace ckpt::train
