#include "models/transformer/language_model.h"

#include "ckpt/error.h"
#include "host/messages.h"
#include "models/transformer/caching_decoder.h"
#include "models/transformer/old_weights.h"
#include "models/transformer/parts.h"
#include "models/transformer/stack.h"
#include "nn/adaptive.h"

namespace ckpt::train {
namespace {

struct AdaptiveOptions {
  OptionGroup in;
  bool at_input = in.flag("adaptive-input", "give rarer words narrower embeddings");
  std::vector<std::int64_t> input_cutoffs =
      read_cutoffs(in, "adaptive-input-cutoff", "where their bands end, with commas");
  double input_factor = in.real("adaptive-input-factor", 4, "each band is this much narrower", at_least(1));
  std::vector<std::int64_t> output_cutoffs =
      read_cutoffs(in, "adaptive-softmax-cutoff", "use an adaptive softmax, whose bands end here");
  double output_factor =
      in.real("adaptive-softmax-factor", 4, "each of its bands is this much narrower", at_least(1));
  double dropout = in.real("adaptive-softmax-dropout", 0, "on its input and inside its bands", fraction);
  bool ties_tables = in.flag("tie-adaptive-weights", "the softmax shares the input's tables");
  bool ties_projections = in.flag("tie-adaptive-proj", "and also their projections");
};

struct LanguageModelOptions {
  OptionGroup in;
  StackOptions stack{in, "decoder"};
  BlockOptions blocks{in};
  AdaptiveOptions adaptive{in};
  std::int64_t input_width =
      in.integer("decoder-input-dim", stack.width, "the width of the embeddings", dimension);
  OutputOptions output{in, stack.width};
};

void check(const LanguageModelOptions& options) {
  const AdaptiveOptions& adaptive = options.adaptive;
  const bool at_output = !adaptive.output_cutoffs.empty();
  if (adaptive.at_input && adaptive.input_cutoffs.empty())
    throw Error("--adaptive-input needs --adaptive-input-cutoff");
  if (adaptive.ties_tables && (!adaptive.at_input || adaptive.input_cutoffs != adaptive.output_cutoffs ||
                               adaptive.input_factor != adaptive.output_factor))
    throw Error(
        "--tie-adaptive-weights needs --adaptive-input, with the cutoffs and the factor of the adaptive "
        "softmax");
  if (adaptive.ties_tables &&
      (options.input_width != options.stack.width || options.output.width != options.stack.width))
    throw Error(
        "--tie-adaptive-weights needs --decoder-input-dim, --decoder-output-dim and --decoder-embed-dim to "
        "be equal");
  if (options.output.is_shared && !at_output &&
      (adaptive.at_input || options.input_width != options.output.width))
    throw Error(
        "--share-decoder-input-output-embed needs plain embeddings, with --decoder-input-dim equal to "
        "--decoder-output-dim");

  const Options& all = options.in.options();
  all.report_idle(!adaptive.at_input, "without --adaptive-input",
                  {"adaptive-input-cutoff", "adaptive-input-factor"});
  all.report_idle(!at_output, "without --adaptive-softmax-cutoff",
                  {"adaptive-softmax-factor", "adaptive-softmax-dropout"});
  all.report_idle(!adaptive.ties_tables, "without --tie-adaptive-weights", {"tie-adaptive-proj"});
  all.report_idle(at_output, "with an adaptive softmax", {"share-decoder-input-output-embed"});
}

class LanguageModel : public Model {
 public:
  LanguageModel(LanguageModelOptions options, const ModelContext& context) : options_(std::move(options)) {
    const Scope scope = Scope(store_) / "decoder";
    const std::int64_t symbols = context.task.target_dictionary().size();
    const std::int64_t positions = positions_for(context.max_size.target, context.stored,
                                                 "embed_positions.weight", "--tokens-per-sample");
    options_.in.record("max_target_positions", positions);

    declare_input(scope, symbols);
    stack_.emplace(scope, options_.stack, options_.blocks,
                   StackShape{positions, declare_final_norm(scope, options_.stack,
                                                            options_.output.has_final_norm, context.stored)});
    narrowing_ = resizing(scope / "project_out_dim", options_.stack.width, options_.output.width);
    output_ = declare_output(scope, symbols);
  }

  at::Tensor features(const Batch& batch, Mode mode) const override {
    const PackedTokens input = pack(batch.source, batch.target);
    const at::Tensor hidden = predicting_rows((*stack_)(input, embed(input.tokens), mode), input);
    return narrowing_ ? (*narrowing_)(hidden) : hidden;
  }

  const OutputLayer& output() const override { return *output_; }

  std::unique_ptr<Decoder> start_decoding(const Batch& /*batch*/) const override {
    const auto embed_step = [this](const at::Tensor& tokens, std::int64_t /*earlier*/) {
      const at::Tensor numbers = tokens.cpu().contiguous();
      return embed(std::span(numbers.const_data_ptr<std::int64_t>(), numbers.numel()));
    };
    return std::make_unique<CachingDecoder>(*stack_, CachingDecoder::Ends{embed_step, narrowing_.get()});
  }

  void upgrade(StoredWeights& weights) const override {
    upgrade_transformer_weights(weights);
    prune_layers(weights, "decoder.", options_.stack);
  }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    const std::int64_t length = shape.padded.longer();
    return shape.rows * stack_->activations(length) * element_bytes +
           output_->working_bytes(shape.rows * length);
  }

 private:
  at::Tensor embed(std::span<const std::int64_t> tokens) const {
    const at::Tensor embedded = adaptive_input_ ? (*adaptive_input_)(tokens) : (*embedding_)(tokens);
    return widening_ ? (*widening_)(embedded) : embedded;
  }

  void declare_input(const Scope& scope, std::int64_t symbols) {
    const AdaptiveOptions& adaptive = options_.adaptive;
    if (adaptive.at_input) {
      adaptive_input_.emplace(scope / "embed_tokens",
                              make_bands(adaptive.input_cutoffs, symbols, options_.input_width,
                                         adaptive.input_factor, "--adaptive-input-cutoff"),
                              options_.stack.width);
    } else {
      embedding_.emplace(scope / "embed_tokens", symbols, options_.input_width);
      widening_ = resizing(scope / "project_in_dim", options_.input_width, options_.stack.width);
    }
  }

  std::unique_ptr<OutputLayer> declare_output(const Scope& scope, std::int64_t symbols) {
    const AdaptiveOptions& adaptive = options_.adaptive;
    const std::int64_t width = options_.output.width;
    if (adaptive.output_cutoffs.empty()) {
      return std::make_unique<SoftmaxOutput>(
          declare_projection(scope, symbols, width, options_.output.is_shared ? &*embedding_ : nullptr),
          nullptr, absent_specials(options_.in));
    }
    return std::make_unique<AdaptiveSoftmax>(
        scope / "adaptive_softmax",
        make_bands(adaptive.output_cutoffs, symbols, width, adaptive.output_factor,
                   "--adaptive-softmax-cutoff"),
        adaptive.dropout,
        AdaptiveSoftmax::Ties{adaptive.ties_tables ? &*adaptive_input_ : nullptr, adaptive.ties_projections});
  }

  LanguageModelOptions options_;
  std::optional<Embedding> embedding_;
  std::optional<AdaptiveInput> adaptive_input_;
  std::unique_ptr<Linear> widening_;
  std::optional<TransformerStack> stack_;
  std::unique_ptr<Linear> narrowing_;
  std::unique_ptr<OutputLayer> output_;
};

/// Early releases had these settings under other names, or fixed.
void apply_old_settings(LanguageModelOptions& options) {
  const StoredSettings& stored = options.in.options().stored();
  const Value settings = stored.inheriting_groups.contains("model") ? stored.values : Dict();
  if (const auto is_untied = settings["no_tie_adaptive_proj"].boolean()) {
    options.output.has_final_norm = false;
    options.adaptive.ties_projections |= !*is_untied;
  }
  options.output.has_final_norm =
      settings["decoder_final_norm"].boolean().value_or(options.output.has_final_norm);
  options.in.record("no_decoder_final_norm", !options.output.has_final_norm);
  options.in.record("tie_adaptive_proj", options.adaptive.ties_projections);
}

}  // namespace

ModelFactory configure_language_model(const OptionGroup& in) {
  LanguageModelOptions options{in};
  apply_old_settings(options);
  declare_missing_features(in);
  in.unsupported({"character-embeddings", "scale-fc", "scale-attn", "scale-heads", "scale-resids"}, false);
  in.unsupported({"base-layers"}, 0);
  return [options](const ModelContext& context) {
    check(options);
    if (!context.stored && options.input_width != options.stack.width &&
        !options.in.options().given("decoder-input-dim"))
      note(
          "as in fairseq, this --arch keeps embeddings {} wide; --decoder-input-dim and --decoder-output-dim "
          "change that",
          options.input_width);
    return std::make_unique<LanguageModel>(options, context);
  };
}

}  // namespace ckpt::train
