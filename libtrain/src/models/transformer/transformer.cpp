#include "models/transformer/transformer.h"

#include "ckpt/error.h"
#include "models/transformer/old_weights.h"
#include "models/transformer/stack.h"

namespace ckpt::train {
namespace {

void check_sharing(const TransformerOptions& options, const Task& task) {
  if (options.shares_all && !task.source_dictionary().same_symbols(task.target_dictionary()))
    throw Error(
        "--share-all-embeddings needs one dictionary for both sides; preprocess with --joined-dictionary");
  if (options.shares_all && options.encoder.width != options.decoder.width)
    throw Error("--share-all-embeddings needs --encoder-embed-dim and --decoder-embed-dim to be equal");
  if (options.shares_output && options.output_width != options.decoder.width)
    throw Error("a shared output embedding needs --decoder-output-dim and --decoder-embed-dim to be equal");
}

class Transformer : public Model {
 public:
  Transformer(TransformerOptions options, const ModelContext& context)
      : options_(std::move(options)),
        source_embedding_(encoder() / "embed_tokens", context.task.source_dictionary().size(),
                          options_.encoder.width),
        encoder_(encoder(), options_.encoder, options_.blocks,
                 {context.max_size.source, declare_final_norm(options_.encoder, true, context)}),
        target_embedding_(options_.shares_all
                              ? Embedding(decoder() / "embed_tokens", source_embedding_)
                              : Embedding(decoder() / "embed_tokens", context.task.target_dictionary().size(),
                                          options_.decoder.width)),
        decoder_(decoder(), options_.decoder, options_.blocks,
                 {context.max_size.target,
                  declare_final_norm(options_.decoder, options_.has_final_decoder_norm, context),
                  options_.encoder.width}),
        narrowing_(declare_narrowing()),
        output_(declare_projection()) {}

  at::Tensor features(const Batch& batch, Mode mode) const override {
    StackState state = encode(batch, mode);
    const at::Tensor tokens = to_tensor(batch.decoder_input, device());
    state.visible.own = real_tokens_so_far(tokens);
    return decode(tokens, state, mode)
        .flatten(0, 1)
        .index_select(0, to_tensor(real_positions(batch.target), device()));
  }

  const OutputLayer& output() const override { return output_; }

  std::unique_ptr<Decoder> start_decoding(const Batch& batch) const override {
    return std::make_unique<CachingDecoder>(*this, encode(batch, Mode::evaluation));
  }

  void upgrade(StoredWeights& weights) const override { upgrade_transformer_weights(weights); }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    const auto [source, target] = shape.padded;
    const std::int64_t activations = source * encoder_.activations_per_token(source) +
                                     target * decoder_.activations_per_token(source + target);
    // The loss holds a chunk of logits and of their logarithms, and two gradients of the projection, in fp32.
    const Parameter& table = target_embedding_.table();
    const std::int64_t chunk = std::min(shape.rows * target, loss_chunk_rows(table.shape[0]));
    return shape.rows * activations * element_bytes + 2 * (chunk * table.shape[0] + table.size) * 4;
  }

 private:
  class CachingDecoder : public Decoder {
   public:
    CachingDecoder(const Transformer& model, StackState state) : model_(model), state_(std::move(state)) {}

    at::Tensor advance(const at::Tensor& tokens) override {
      return model_.decode(tokens.unsqueeze(1), state_, Mode::evaluation).squeeze(1);
    }

    void keep_rows(const at::Tensor& rows) override {
      for (LayerCache& layer : state_.layers) layer.own.keep_rows(rows);
    }

    void keep_sentences(const at::Tensor& sentences) override {
      for (LayerCache& layer : state_.layers) layer.memory.keep_rows(sentences);
      state_.visible.memory = state_.visible.memory.index_select(0, sentences);
    }

   private:
    const Transformer& model_;
    StackState state_;
  };

  Scope encoder() { return Scope(store_) / "encoder"; }
  Scope decoder() { return Scope(store_) / "decoder"; }

  /// Whether a stack ends in a norm. fairseq reads that from its `version`, which this declares.
  bool declare_final_norm(const StackOptions& stack, bool allowed, const ModelContext& context) {
    const bool is_old = stack.pre_norm && context.stored && predates_final_norm(*context.stored, stack.side);
    (Scope(store_) / stack.side).add_marker("version", is_old ? 1 : 3);
    return stack.pre_norm && allowed && !is_old;
  }

  std::optional<Linear> declare_narrowing() {
    const std::int64_t inputs = options_.decoder.width;
    const std::int64_t outputs = options_.output_width;
    if (inputs == outputs) return std::nullopt;
    return Linear(decoder() / "project_out_dim", inputs, outputs, xavier(inputs, outputs), std::nullopt);
  }

  const Parameter& declare_projection() {
    const Scope scope = decoder() / "output_projection";
    Parameter& table = target_embedding_.table();
    if (options_.shares_output) return scope.tie("weight", table);
    return scope.add("weight", {table.shape[0], options_.output_width}, unit_rows(options_.output_width));
  }

  /// Runs the encoder, and readies the decoder to attend to it.
  StackState encode(const Batch& batch, Mode mode) const {
    const at::Tensor tokens = to_tensor(batch.source, device());
    StackState state = encoder_.start({.own = real_tokens(tokens)});
    return decoder_.start({.memory = state.visible.own},
                          encoder_(tokens, source_embedding_(tokens), state, mode));
  }

  at::Tensor decode(const at::Tensor& tokens, StackState& state, Mode mode) const {
    const at::Tensor hidden = decoder_(tokens, target_embedding_(tokens), state, mode);
    return narrowing_ ? (*narrowing_)(hidden) : hidden;
  }

  TransformerOptions options_;
  // In fairseq's order, which numbers the optimizer's state.
  Embedding source_embedding_;
  TransformerStack encoder_;
  Embedding target_embedding_;
  TransformerStack decoder_;
  std::optional<Linear> narrowing_;
  SoftmaxOutput output_;
};

void declare_missing_features(const OptionGroup& in) {
  in.unsupported({"no-cross-attention", "cross-self-attention", "merge-src-tgt-embed", "adaptive-input",
                  "tie-adaptive-weights"},
                 false);
  in.unsupported({"adaptive-softmax-cutoff", "encoder-layers-to-keep", "decoder-layers-to-keep"}, {});
  in.unsupported({"quant-noise-pq"}, 0);
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"checkpoint-activations", "offload-activations"}, false);
  training_only.unsupported({"encoder-embed-path", "decoder-embed-path"}, {});
  training_only.unsupported({"quant-noise-scalar"}, 0);
  // fairseq's translation model has no use for these either.
  training_only.without_effect({"decoder-input-dim", "min-params-to-wrap"}, Arity::one);
}

}  // namespace

ModelFactory configure_transformer(const OptionGroup& in) {
  const TransformerOptions options{in};
  in.record("share_decoder_input_output_embed", options.shares_output);
  declare_missing_features(in);
  return [options](const ModelContext& context) {
    check_sharing(options, context.task);
    return std::make_unique<Transformer>(options, context);
  };
}

}  // namespace ckpt::train
