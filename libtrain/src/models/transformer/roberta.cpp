#include "models/transformer/roberta.h"

#include "ckpt/error.h"
#include "models/transformer/classifier.h"
#include "models/transformer/old_weights.h"
#include "models/transformer/parts.h"
#include "models/transformer/stack.h"

namespace ckpt::train {
namespace {

struct RobertaOptions {
  OptionGroup in;
  StackOptions stack{in, "encoder"};
  BlockOptions blocks{in};
  bool is_untied = in.flag("untie-weights-roberta", "give the masked-LM head a table of its own");
  ClassifierOptions classifier = read_classifier_options(in);
};

class MaskedTokenHead {
 public:
  MaskedTokenHead(const Scope& scope, const Embedding& words, const RobertaOptions& options)
      : activation_(options.blocks.activation),
        table_(options.is_untied
                   ? scope.add("weight", words.table().shape, fan_in_uniform(options.stack.width))
                   : scope.tie("weight", words.table())),
        output_(table_, &scope.add("bias", {table_.shape[0]}, {})),
        dense_(scope / "dense", options.stack.width, options.stack.width),
        norm_(scope / "layer_norm", options.stack.width) {}

  at::Tensor features(const at::Tensor& hidden) const { return norm_(dense_(hidden, {activation_})); }
  const OutputLayer& output() const { return output_; }

 private:
  Activation activation_;
  // In fairseq's order, which numbers the optimizer's state.
  const Parameter& table_;
  SoftmaxOutput output_;
  Linear dense_;
  LayerNorm norm_;
};

class Roberta : public Model {
 public:
  Roberta(RobertaOptions options, const ModelContext& context)
      : options_(std::move(options)),
        words_(encoder() / "embed_tokens", context.task.source_dictionary().size(), options_.stack.width),
        stack_(encoder(), options_.stack, options_.blocks,
               {declare_positions(context), options_.stack.pre_norm}) {
    encoder().add_marker("version", 3);
    start_as_bert(store_);
    masked_head_.emplace(Scope(store_) / "encoder" / "lm_head", words_, options_);
    classifier_.emplace(store_, options_.classifier, options_.stack.width, context);
  }

  at::Tensor features(const Batch& batch, Mode mode) const override {
    const PackedTokens input = pack(batch.source, batch.target);
    return masked_head_->features(predicting_rows(encode(input, mode), input));
  }

  const OutputLayer& output() const override { return masked_head_->output(); }

  at::Tensor classify(const TokenMatrix& tokens, Mode mode) const override {
    const PackedTokens input = pack(tokens);
    std::vector<std::int64_t> starts;
    for (const Span& sequence : input.sequences) {
      if (sequence.count == 0) throw Error("a sample has no token to classify; give --init-token 0");
      starts.push_back(sequence.first);
    }
    return (*classifier_)(encode(input, mode).index_select(0, to_tensor(starts, device())), mode);
  }

  void upgrade(StoredWeights& weights) const override {
    upgrade_transformer_weights(weights);
    prune_layers(weights, "encoder.sentence_encoder.", options_.stack);
    classifier_->upgrade(weights);
  }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    // Masks seldom cover more than a quarter of the tokens.
    const std::int64_t masked = shape.rows * shape.padded.source / 4;
    return shape.rows * stack_.activations(shape.padded.source) * element_bytes +
           (classifier_->has_head() ? 0 : output().working_bytes(masked));
  }

 private:
  Scope encoder() { return Scope(store_) / "encoder" / "sentence_encoder"; }

  std::int64_t declare_positions(const ModelContext& context) const {
    const std::int64_t positions =
        positions_for(context.max_size.source, context.stored, "embed_positions.weight", "--max-positions");
    options_.in.record("max_positions", positions);
    return positions;
  }

  at::Tensor encode(const PackedTokens& input, Mode mode) const {
    return stack_(input, words_(input.tokens), mode);
  }

  RobertaOptions options_;
  Embedding words_;
  TransformerStack stack_;
  std::optional<MaskedTokenHead> masked_head_;
  std::optional<Classifier> classifier_;
};

}  // namespace

ModelFactory configure_roberta(const OptionGroup& in) {
  const RobertaOptions options{in};
  declare_missing_features(in);
  in.unsupported({"mha-heads-to-keep", "ffn-blocks-to-remove"}, -1);
  in.inheriting(Inheritance::never).unsupported({"mha-reg-scale-factor", "ffn-reg-scale-factor"}, 0.0);
  return [options](const ModelContext& context) { return std::make_unique<Roberta>(options, context); };
}

}  // namespace ckpt::train
