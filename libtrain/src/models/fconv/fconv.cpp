#include "models/fconv/fconv.h"

#include <ATen/ops/full_like.h>

#include <algorithm>
#include <utility>

#include "checkpoints/weights.h"
#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "models/fconv/memory.h"
#include "models/fconv/network.h"
#include "models/fconv/pretrained.h"
#include "nn/recompute.h"

namespace ckpt::train {
namespace fconv {
namespace {

/// Unlike pack(), this keeps the padding that has an effect in fairseq. Attention reads all of a prompt's,
/// and convolutions whatever comes before the last of the `targets`.
PackedTokens pack_with_padding(const TokenMatrix& inputs, const TokenMatrix& targets = {}) {
  PackedTokens packed;
  for (std::int64_t row = 0; row < inputs.rows; ++row) {
    const std::int64_t start = row * inputs.columns;
    Span sequence{std::ssize(packed.tokens), targets.tokens.empty() ? inputs.columns : 0};
    for (std::int64_t time = 0; time < targets.columns; ++time) {
      if (targets.tokens[start + time] == pad_token) continue;
      packed.predicting.push_back(sequence.first + time);
      sequence.count = time + 1;
    }
    std::int64_t position = first_position;
    for (const std::int64_t token : std::span(inputs.tokens).subspan(start, sequence.count)) {
      packed.tokens.push_back(token);
      packed.positions.push_back(token == pad_token ? pad_token : position++);
    }
    packed.sequences.push_back(sequence);
  }
  return packed;
}

class StepDecoder : public Decoder {
 public:
  StepDecoder(const Network& network, std::vector<KeyValues> prompts, std::vector<Span> sequences)
      : network_(network),
        prompts_(std::move(prompts)),
        steps_(std::make_shared<Steps>(std::move(sequences))) {}

  at::Tensor advance(const at::Tensor& tokens) override {
    return network_.features({tokens, at::full_like(tokens, first_position + steps_->advance()), steps_},
                             prompts_);
  }

  void keep_rows(const at::Tensor& rows) override { steps_->keep_rows(rows); }
  void keep_sentences(const at::Tensor& sentences) override { steps_->keep_prompts(sentences); }

 private:
  const Network& network_;
  std::vector<KeyValues> prompts_;
  std::shared_ptr<Steps> steps_;
};

class StoryModel : public Model {
 public:
  explicit StoryModel(Blueprint blueprint, std::optional<Pretrained> pretrained = {})
      : blueprint_(std::move(blueprint)),
        pretrained_(std::move(pretrained)),
        network_(Scope(store_) / "encoder", Scope(store_) / "decoder", blueprint_,
                 pretrained_ ? &pretrained_->blueprint : nullptr) {
    store_.tie_all("pretrained_encoder.", "encoder.pretrained.");
  }

  at::Tensor features(const Batch& batch, Mode mode) const override {
    const PackedTokens source = pack_with_padding(batch.source);
    const PackedTokens target = pack_with_padding(batch.decoder_input, batch.target);
    const std::vector<KeyValues> prompts = network_.read_prompts(whole_rows(source, mode));
    return network_.features(whole_rows(target, mode, source.sequences), prompts)
        .index_select(0, to_tensor(target.predicting, device()));
  }

  const OutputLayer& output() const override { return network_.output(); }

  std::unique_ptr<Decoder> start_decoding(const Batch& batch) const override {
    const PackedTokens source = pack_with_padding(batch.source);
    return std::make_unique<StepDecoder>(
        network_, network_.read_prompts(whole_rows(source, Mode::evaluation)), source.sequences);
  }

  std::optional<SampleSize> size_limit() const override {
    const SampleSize own = blueprint_.position_rows;
    const SampleSize other = pretrained_ ? pretrained_->blueprint.position_rows : own;
    constexpr auto reserved = static_cast<std::int32_t>(first_position);
    return SampleSize{std::min(own.source, other.source) - reserved,
                      std::min(own.target, other.target) - reserved};
  }

  bool reads_padding() const override { return true; }

  at::Tensor initial_weights() const override {
    at::Tensor flat = store_.draw();
    match_lengths_to_directions(store_, flat);
    if (pretrained_) copy_pretrained_into(flat);
    return flat;
  }

  void upgrade(StoredWeights& weights) const override {
    // A cache that some releases saved.
    std::erase_if(weights.tensors, [](auto& entry) { return entry.first.ends_with("._linearized_weight"); });
  }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    return activation_bytes(blueprint_.options, shape, element_bytes) +
           output().working_bytes(shape.rows * shape.padded.target);
  }

 private:
  Input whole_rows(const PackedTokens& packed, Mode mode, const std::vector<Span>& prompts = {}) const {
    return {to_tensor(packed.tokens, device()), to_tensor(packed.positions, device()),
            std::make_shared<WholeRows>(packed.sequences, prompts), mode};
  }

  /// The frozen parameters are those of the pretrained model, in its order.
  void copy_pretrained_into(const at::Tensor& flat) const {
    const StoryModel source(pretrained_->blueprint);
    const at::Tensor values = read_weights(source.store_, *pretrained_->weights);
    auto next = source.store_.parameters().begin();
    for (const Parameter& parameter : store_.parameters())
      if (parameter.frozen) parameter.view_of(flat).copy_((next++)->view_of(values));
  }

  Blueprint blueprint_;
  std::optional<Pretrained> pretrained_;
  Network network_;
};

void check_pretrained_weights(Pretrained& pretrained, const Task& task) {
  const StoryModel model(pretrained.blueprint);
  StoredWeights& weights = *pretrained.weights;
  model.upgrade(weights);
  const auto check_symbols = [&](const std::string& name, const Dictionary& dictionary) {
    const auto table = weights.tensors.find(name);
    if (table == weights.tensors.end() || table->second.shape.empty()) return;
    if (const std::int64_t rows = table->second.shape[0]; rows != dictionary.size())
      throw Error(weights.file, fmt::format("{} has {} rows, but the dictionary gives {}. Fusion needs the "
                                            "dictionaries that the pretrained model was trained with",
                                            name, format_count(rows), dictionary.describe_size()));
  };
  check_symbols("encoder.encoder.embed_tokens.weight", task.source_dictionary());
  check_symbols("decoder.embed_tokens.weight", task.target_dictionary());
  check_weights(model.parameters(), weights, task, false);
  note("fusing with {}, whose {} stay frozen", weights.file.string(),
       format_count(model.parameters().size(), "parameter"));
}

std::unique_ptr<Model> make_model(const NetworkOptions& options, const OptionGroup& in,
                                  const ModelContext& context) {
  const Task& task = context.task;
  if (std::min(context.max_size.source, context.max_size.target) <= first_position)
    throw Error(
        "fconv_self_att takes 2 tokens fewer than --max-source-positions and --max-target-positions say, so "
        "they must be at least 3");

  std::optional<Pretrained> pretrained;
  if (options.is_fused) pretrained = find_pretrained(options, in, context);
  if (pretrained && pretrained->weights) check_pretrained_weights(*pretrained, task);
  return std::make_unique<StoryModel>(
      Blueprint{options, task.source_dictionary().size(), task.target_dictionary().size(), context.max_size},
      std::move(pretrained));
}

}  // namespace
}  // namespace fconv

ModelFactory configure_fconv(const OptionGroup& in) {
  fconv::NetworkOptions options = fconv::read_network_options(in);
  options.encoder.recomputes_layers = options.decoder.recomputes_layers = recomputes_layers(in);
  return [options, in](const ModelContext& context) { return fconv::make_model(options, in, context); };
}

std::vector<Architecture> fconv_architectures() {
  return {{"fconv_self_att", {}},
          {"fconv_self_att_wp",
           {{"encoder_embed_dim", 256},
            {"encoder_layers", "[(128, 3)] * 2 + [(512,3)] * 1"},
            {"decoder_embed_dim", 256},
            {"decoder_layers", "[(512, 4)] * 4 + [(768, 4)] * 2 + [(1024, 4)] * 1"},
            {"self_attention", "True"},
            {"multihead_self_attention_nheads", 4},
            {"project_input", "True"},
            {"gated_attention", "True"},
            {"downsample", "True"}}}};
}

}  // namespace ckpt::train
