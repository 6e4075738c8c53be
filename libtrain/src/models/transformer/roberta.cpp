#include "models/transformer/roberta.h"

#include <ATen/ops/empty.h>

#include <set>

#include "checkpoints/tensors.h"
#include "ckpt/error.h"
#include "ckpt/text.h"
#include "models/transformer/old_weights.h"
#include "models/transformer/parts.h"
#include "models/transformer/stack.h"
#include "report/messages.h"

namespace ckpt::train {
namespace {

constexpr std::string_view heads_prefix = "classification_heads.";

struct RobertaOptions {
  OptionGroup in;
  StackOptions stack{in, "encoder"};
  BlockOptions blocks{in};
  bool is_untied = in.flag("untie-weights-roberta", "give the masked-LM head a table of its own");
  Activation pooler_activation = activation_named(
      in.choice("pooler-activation-fn", "tanh", activation_names(), "in the classification head"));
  double pooler_dropout = in.real("pooler-dropout", 0, "in the classification head", fraction);
};

/// BERT's initialisation, for what has been declared so far.
void start_as_bert(ParameterStore& store) {
  for (Parameter& parameter : store.parameters()) {
    if (parameter.shape.size() == 2) parameter.init = {Init::Kind::normal, 0.02, parameter.init.zero_row};
    if (parameter.names.front().ends_with(".bias")) parameter.init = {};
  }
}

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

class ClassificationHead {
 public:
  ClassificationHead(const Scope& scope, std::int64_t outputs, const RobertaOptions& options)
      : options_(options),
        dense_(scope / "dense", options.stack.width, options.stack.width),
        output_(scope / "out_proj", options.stack.width, outputs) {}

  at::Tensor operator()(const at::Tensor& first_tokens, Mode mode) const {
    const double probability = in_mode(options_.pooler_dropout, mode);
    return output_(
        dense_(dropout(first_tokens, probability, mode), {options_.pooler_activation, probability}));
  }

 private:
  const RobertaOptions& options_;
  Linear dense_;
  Linear output_;
};

class Roberta : public Model {
 public:
  Roberta(RobertaOptions options, const ModelContext& context)
      : options_(std::move(options)),
        will_train_(context.will_train),
        words_(encoder() / "embed_tokens", context.task.source_dictionary().size(), options_.stack.width),
        stack_(encoder(), options_.stack, options_.blocks,
               {declare_positions(context), options_.stack.pre_norm}) {
    encoder().add_marker("version", 3);
    start_as_bert(store_);
    masked_head_.emplace(Scope(store_) / "encoder" / "lm_head", words_, options_);
    if (const Labels labels = context.task.labels(); labels.count > 0) {
      head_name_ = labels.head;
      head_outputs_ = context.task.goal() == Goal::ranking ? 1 : labels.count;
      head_.emplace(Scope(store_) / "classification_heads" / head_name_, head_outputs_, options_);
    }
  }

  at::Tensor features(const Batch& batch, Mode mode) const override {
    const PackedTokens input = pack(batch.source, batch.target);
    return masked_head_->features(predicting_rows(encode(input, mode), input));
  }

  const OutputLayer& output() const override { return masked_head_->output(); }

  at::Tensor classify(const TokenMatrix& tokens, Mode mode) const override {
    if (!head_) return Model::classify(tokens, mode);
    const PackedTokens input = pack(tokens);
    std::vector<std::int64_t> starts;
    for (const Span& sequence : input.sequences) {
      if (sequence.count == 0) throw Error("a sample has no token to classify; give --init-token 0");
      starts.push_back(sequence.first);
    }
    return (*head_)(encode(input, mode).index_select(0, to_tensor(starts, device())), mode);
  }

  void upgrade(StoredWeights& weights) const override {
    upgrade_transformer_weights(weights);
    const std::string own = fmt::format("{}{}.", heads_prefix, head_name_);
    const auto stored = weights.tensors.find(own + "out_proj.weight");
    const bool has_head = stored != weights.tensors.end() && !stored->second.shape.empty();
    const bool fits = has_head && stored->second.shape[0] == head_outputs_;
    if (head_ && !fits) {
      const std::string fault =
          has_head ? fmt::format("its head {} has {}, where the task needs {}", head_name_,
                                 format_count(stored->second.shape[0], "output"), head_outputs_)
                   : fmt::format("it has no head called {}", head_name_);
      if (!will_train_) throw Error(weights.file, fault + "; finetune it on this task first");
      note("{}: {}, so a new one starts from random weights", weights.file.string(), fault);
    }
    drop_other_heads(weights, own);
    if (head_ && !fits) draw_head(weights, own);
  }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    // Masks seldom cover more than a quarter of the tokens.
    const std::int64_t masked = shape.rows * shape.padded.source / 4;
    return shape.rows * stack_.activations(shape.padded.source) * element_bytes +
           (head_ ? 0 : output().working_bytes(masked));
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
    return stack_(input, words_(to_tensor(input.tokens, device())), mode);
  }

  void drop_other_heads(StoredWeights& weights, const std::string& own) const {
    std::set<std::string> dropped;
    std::erase_if(weights.tensors, [&](const auto& entry) {
      const std::string& name = entry.first;
      if (!name.starts_with(heads_prefix) || name.starts_with(own)) return false;
      dropped.insert(
          name.substr(heads_prefix.size(), name.find('.', heads_prefix.size()) - heads_prefix.size()));
      return true;
    });
    for (const std::string& name : dropped)
      if (will_train_)
        note("{}: its head {} is left out, as the task has no use for it", weights.file.string(),
             printable(name));
  }

  void draw_head(StoredWeights& weights, const std::string& own) const {
    for (const Parameter& parameter : store_.parameters()) {
      if (!parameter.names.front().starts_with(own)) continue;
      const at::Tensor values = at::empty(parameter.shape, at::kFloat);
      parameter.init.fill(values);
      weights.tensors[parameter.names.front()] = stored_form(values);
    }
  }

  RobertaOptions options_;
  bool will_train_;
  Embedding words_;
  TransformerStack stack_;
  std::optional<MaskedTokenHead> masked_head_;
  std::string head_name_;
  std::int64_t head_outputs_ = 0;
  std::optional<ClassificationHead> head_;
};

}  // namespace

ModelFactory configure_roberta(const OptionGroup& in) {
  const RobertaOptions options{in};
  declare_missing_features(in, {"encoder"});
  in.unsupported({"spectral-norm-classification-head"}, false);
  in.unsupported({"mha-heads-to-keep", "ffn-blocks-to-remove"}, -1);
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"load-checkpoint-heads"}, false);
  training_only.unsupported({"mha-reg-scale-factor", "ffn-reg-scale-factor"}, 0.0);
  return [options](const ModelContext& context) {
    options.in.options().report_idle(context.task.labels().count == 0, "without labels",
                                     {"pooler-activation-fn", "pooler-dropout"});
    return std::make_unique<Roberta>(options, context);
  };
}

}  // namespace ckpt::train
