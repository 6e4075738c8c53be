#include "models/transformer/encoder_decoder.h"

#include <ATen/ops/full_like.h>

#include "ckpt/error.h"
#include "models/transformer/caching_decoder.h"
#include "models/transformer/old_weights.h"
#include "models/transformer/parts.h"

namespace ckpt::train {
namespace {

Embedding declare_embedding(const Scope& scope, std::int64_t symbols, std::int64_t width,
                            const Embedding* shared) {
  return shared ? Embedding(scope / "embed_tokens", *shared)
                : Embedding(scope / "embed_tokens", symbols, width);
}

/// `text` is `source` or `target`.
std::int64_t declare_positions(const Scope& scope, const StackOptions& stack, const std::string& text,
                               std::int64_t needed, const StoredWeights* stored) {
  if (!stack.learned_positions) return needed;
  const std::int64_t positions = positions_for(needed, stored, scope.prefix() + "embed_positions.weight",
                                               "--max-" + text + "-positions");
  stack.in.record("max_" + text + "_positions", positions);
  return positions;
}

SoftmaxOutput declare_softmax(const Scope& scope, const EncoderDecoderOptions& options,
                              const Embedding& embedding) {
  const std::int64_t symbols = embedding.table().shape[0];
  const Parameter& projection =
      declare_projection(scope, symbols, options.output.width, options.shares_output ? &embedding : nullptr);
  // transformers does not train Marian's bias either.
  const Parameter* bias =
      options.blocks.is_marian ? &(scope / "output_projection").frozen().add("bias", {symbols}, {}) : nullptr;
  return SoftmaxOutput(projection, bias, absent_specials(options.in));
}

}  // namespace

TransformerEncoder::TransformerEncoder(const Scope& scope, const EncoderDecoderOptions& options,
                                       const ModelContext& context, std::int64_t symbols,
                                       const Embedding* shared)
    : embedding_(declare_embedding(scope, symbols, options.encoder.width, shared)),
      stack_(scope, options.encoder, options.blocks,
             {declare_positions(scope, options.encoder, "source", context.max_size.source, context.stored),
              declare_final_norm(scope, options.encoder, true, context.stored)}) {}

Memory TransformerEncoder::operator()(const TokenMatrix& source, Mode mode) const {
  const PackedTokens input = pack(source);
  return {stack_(input, embedding_(input.tokens), mode), input.sequences};
}

TransformerDecoder::TransformerDecoder(const Scope& scope, const EncoderDecoderOptions& options,
                                       const ModelContext& context, std::int64_t symbols,
                                       const Embedding* shared)
    : starts_from_padding_(options.blocks.is_marian),
      embedding_(declare_embedding(scope, symbols, options.decoder.width, shared)),
      stack_(scope, options.decoder, options.blocks,
             {declare_positions(scope, options.decoder, "target", context.max_size.target, context.stored),
              declare_final_norm(scope, options.decoder, options.output.has_final_norm, context.stored),
              options.encoder.width}),
      narrowing_(resizing(scope / "project_out_dim", options.decoder.width, options.output.width)),
      output_(declare_softmax(scope, options, embedding_)) {}

at::Tensor TransformerDecoder::operator()(PackedTokens input, const Memory& memory, Mode mode) const {
  for (const Span& sequence : input.sequences)
    if (starts_from_padding_ && sequence.count > 0) input.tokens[sequence.first] = pad_token;
  const at::Tensor hidden = predicting_rows(stack_(input, embedding_(input.tokens), mode, memory), input);
  return narrowing_ ? (*narrowing_)(hidden) : hidden;
}

std::unique_ptr<Decoder> TransformerDecoder::start_decoding(const Memory& memory) const {
  const auto embed = [this](const at::Tensor& tokens, std::int64_t earlier) {
    return embedding_(starts_from_padding_ && earlier == 0 ? at::full_like(tokens, pad_token) : tokens);
  };
  return std::make_unique<CachingDecoder>(stack_, CachingDecoder::Ends{embed, narrowing_.get()}, memory);
}

void check_sharing(const EncoderDecoderOptions& options, const Dictionary& source, const Dictionary& target) {
  if (options.shares_all && !source.same_symbols(target))
    throw Error("--share-all-embeddings needs one dictionary for both sides",
                Hint{"preprocess with --joined-dictionary"});
  if (options.shares_all && options.encoder.width != options.decoder.width)
    throw Error("--share-all-embeddings needs --encoder-embed-dim and --decoder-embed-dim to be equal");
  if (options.shares_output && options.output.width != options.decoder.width)
    throw Error("a shared output embedding needs --decoder-output-dim and --decoder-embed-dim to be equal");
}

std::int64_t translation_bytes(const TransformerEncoder& encoder, const TransformerDecoder& decoder,
                               const BatchShape& shape, std::int64_t element_bytes) {
  const auto [source, target] = shape.padded;
  const std::int64_t activations =
      encoder.stack().activations(source) + decoder.stack().activations(target, source);
  return shape.rows * activations * element_bytes + decoder.output().working_bytes(shape.rows * target);
}

EncoderDecoder::EncoderDecoder(EncoderDecoderOptions options, const ModelContext& context)
    : options_(std::move(options)),
      encoder_(Scope(store_) / "encoder", options_, context, context.task.source_dictionary().size()),
      decoder_(Scope(store_) / "decoder", options_, context, context.task.target_dictionary().size(),
               options_.shares_all ? &encoder_.embedding() : nullptr) {
  check_sharing(options_, context.task.source_dictionary(), context.task.target_dictionary());
}

at::Tensor EncoderDecoder::features(const Batch& batch, Mode mode) const {
  return decoder_(pack(batch.decoder_input, batch.target), encoder_(batch.source, mode), mode);
}

std::unique_ptr<Decoder> EncoderDecoder::start_decoding(const Batch& batch) const {
  return decoder_.start_decoding(encoder_(batch.source, Mode::evaluation));
}

void EncoderDecoder::upgrade(StoredWeights& weights) const {
  upgrade_transformer_weights(weights);
  prune_layers(weights, "encoder.", options_.encoder);
  prune_layers(weights, "decoder.", options_.decoder);
}

std::int64_t EncoderDecoder::working_bytes(const BatchShape& shape, std::int64_t element_bytes) const {
  return translation_bytes(encoder_, decoder_, shape, element_bytes);
}

}  // namespace ckpt::train
