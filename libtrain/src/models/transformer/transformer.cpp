#include "models/transformer/transformer.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "ckpt/error.h"
#include "models/transformer/old_weights.h"
#include "models/transformer/parts.h"
#include "models/transformer/stack.h"
#include "nn/sources.h"

namespace ckpt::train {
namespace {

struct TransformerOptions {
  OptionGroup in;
  StackOptions encoder{in, "encoder"};
  StackOptions decoder{in, "decoder", encoder.width, encoder.ffn_width};
  BlockOptions blocks{in};
  OutputOptions output{in, decoder.width};
  bool shares_all = in.flag("share-all-embeddings", "one table for the source, the target and the output");
  bool shares_output = output.is_shared || shares_all;
};

void check_sharing(const TransformerOptions& options, const Task& task) {
  if (options.shares_all && !task.source_dictionary().same_symbols(task.target_dictionary()))
    throw Error(
        "--share-all-embeddings needs one dictionary for both sides; preprocess with --joined-dictionary");
  if (options.shares_all && options.encoder.width != options.decoder.width)
    throw Error("--share-all-embeddings needs --encoder-embed-dim and --decoder-embed-dim to be equal");
  if (options.shares_output && options.output.width != options.decoder.width)
    throw Error("a shared output embedding needs --decoder-output-dim and --decoder-embed-dim to be equal");
}

class Transformer : public Model {
 public:
  Transformer(TransformerOptions options, const ModelContext& context)
      : options_(std::move(options)),
        source_embedding_(encoder() / "embed_tokens", context.task.source_dictionary().size(),
                          options_.encoder.width),
        encoder_(
            encoder(), options_.encoder, options_.blocks,
            {context.max_size.source, declare_final_norm(encoder(), options_.encoder, true, context.stored)}),
        target_embedding_(options_.shares_all
                              ? Embedding(decoder() / "embed_tokens", source_embedding_)
                              : Embedding(decoder() / "embed_tokens", context.task.target_dictionary().size(),
                                          options_.decoder.width)),
        decoder_(
            decoder(), options_.decoder, options_.blocks,
            {context.max_size.target,
             declare_final_norm(decoder(), options_.decoder, options_.output.has_final_norm, context.stored),
             options_.encoder.width}),
        narrowing_(resizing(decoder() / "project_out_dim", options_.decoder.width, options_.output.width)),
        output_(declare_projection(decoder(), context.task.target_dictionary().size(), options_.output.width,
                                   options_.shares_output ? &target_embedding_ : nullptr)) {}

  at::Tensor features(const Batch& batch, Mode mode) const override {
    const Memory memory = encode(batch, mode);
    const PackedTokens input = pack(batch.decoder_input, batch.target);
    const at::Tensor embedded = target_embedding_(to_tensor(input.tokens, device()));
    return narrowed(predicting_rows(decoder_(input, embedded, mode, memory), input));
  }

  const OutputLayer& output() const override { return output_; }

  std::unique_ptr<Decoder> start_decoding(const Batch& batch) const override {
    return std::make_unique<CachingDecoder>(*this, encode(batch, Mode::evaluation));
  }

  void upgrade(StoredWeights& weights) const override { upgrade_transformer_weights(weights); }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    const auto [source, target] = shape.padded;
    const std::int64_t activations = encoder_.activations(source) + decoder_.activations(target, source);
    return shape.rows * activations * element_bytes + output_.working_bytes(shape.rows * target);
  }

 private:
  /// Keys and values stay where they were first put. Only the lists of who sees them follow the beams.
  class CachingDecoder : public Decoder {
   public:
    CachingDecoder(const Transformer& model, const Memory& memory)
        : model_(model), caches_(model.decoder_.start_decoding(memory)), sources_(memory.sequences) {}

    at::Tensor advance(const at::Tensor& tokens) override {
      const std::int64_t rows = tokens.size(0);
      const at::Tensor newest = at::arange(stored_, stored_ + rows, tokens.options()).unsqueeze(1);
      stored_ += rows;
      lineage_ = lineage_.defined() ? at::cat({lineage_, newest}, 1) : newest;

      return model_.narrowed(model_.decoder_.step(model_.target_embedding_(tokens), lineage_.size(1) - 1,
                                                  {KeyLists{lineage_}, sources_.seen_by(rows)}, caches_));
    }

    void keep_rows(const at::Tensor& rows) override { lineage_ = lineage_.index_select(0, rows); }

    void keep_sentences(const at::Tensor& sentences) override { sources_.keep(sentences); }

   private:
    const Transformer& model_;
    std::vector<LayerCache> caches_;
    Sources sources_;
    /// Where in the caches each row's tokens are, as [row, time].
    at::Tensor lineage_;
    std::int64_t stored_ = 0;
  };

  Scope encoder() { return Scope(store_) / "encoder"; }
  Scope decoder() { return Scope(store_) / "decoder"; }

  Memory encode(const Batch& batch, Mode mode) const {
    const PackedTokens input = pack(batch.source);
    return {encoder_(input, source_embedding_(to_tensor(input.tokens, device())), mode), input.sequences};
  }

  at::Tensor narrowed(const at::Tensor& hidden) const { return narrowing_ ? (*narrowing_)(hidden) : hidden; }

  TransformerOptions options_;
  // In fairseq's order, which numbers the optimizer's state.
  Embedding source_embedding_;
  TransformerStack encoder_;
  Embedding target_embedding_;
  TransformerStack decoder_;
  std::unique_ptr<Linear> narrowing_;
  SoftmaxOutput output_;
};

}  // namespace

ModelFactory configure_transformer(const OptionGroup& in) {
  const TransformerOptions options{in};
  in.record("share_decoder_input_output_embed", options.shares_output);
  declare_missing_features(in, {"encoder", "decoder"});
  in.unsupported({"no-cross-attention", "cross-self-attention", "merge-src-tgt-embed", "adaptive-input",
                  "tie-adaptive-weights"},
                 false);
  in.unsupported({"adaptive-softmax-cutoff"}, {});
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"encoder-embed-path", "decoder-embed-path"}, {});
  // fairseq's translation model has no use for it either.
  training_only.without_effect({"decoder-input-dim"}, Arity::one);
  return [options](const ModelContext& context) {
    check_sharing(options, context.task);
    return std::make_unique<Transformer>(options, context);
  };
}

}  // namespace ckpt::train
