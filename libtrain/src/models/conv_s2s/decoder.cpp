#include "models/conv_s2s/decoder.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full_like.h>

namespace ckpt::train::conv_s2s {

class DecoderModel::StepDecoder : public Decoder {
 public:
  StepDecoder(const DecoderModel& model, Memory memory)
      : model_(model), memory_(std::move(memory.states)), steps_(std::move(memory.sequences)) {}

  at::Tensor advance(const at::Tensor& tokens) override {
    const Stack& stack = *model_.decoder_;
    const at::Tensor positions = at::full_like(tokens, first_position + steps_.advance());
    attention_ = at::Tensor();
    const Stack::QueryObserver add_attention = [&](const at::Tensor& queries) {
      const at::Tensor share =
          attention_weights(queries, memory_.keys, steps_.prompt_pairs(queries.size(0)), 1) /
          std::ssize(stack.options().layers);
      attention_ = attention_.defined() ? attention_ + share : share;
    };
    const at::Tensor hidden = stack(stack.embed(tokens, positions, Mode::evaluation), steps_,
                                    Mode::evaluation, memory_, keeps_attention_ ? add_attention : nullptr);
    return model_.leave(hidden, steps_, Mode::evaluation);
  }

  void keep_rows(const at::Tensor& rows) override { steps_.keep_rows(rows); }

  void keep_sentences(const at::Tensor& sentences) override {
    if (memory_.keys.defined()) steps_.keep_prompts(sentences);
  }

  void keep_attention() override {
    if (!memory_.keys.defined()) Decoder::keep_attention();
    keeps_attention_ = true;
  }

  at::Tensor attention() const override { return attention_; }

 private:
  const DecoderModel& model_;
  KeyValues memory_;
  fconv::Steps steps_;
  bool keeps_attention_ = false;
  at::Tensor attention_;
};

at::Tensor DecoderModel::initial_weights() const {
  at::Tensor flat = store_.draw();
  fconv::match_lengths_to_directions(store_, flat);
  return flat;
}

void DecoderModel::upgrade(StoredWeights& weights) const {
  // A cache that some releases saved.
  std::erase_if(weights.tensors, [](auto& entry) { return entry.first.ends_with("._linearized_weight"); });
}

void DecoderModel::declare_stack(StackOptions options, const ModelContext& context) {
  const Scope scope = Scope(store_) / "decoder";
  const bool is_old = context.stored && context.stored->scalar("decoder.version").value_or(1) < 2;
  if (is_old) options.normed_axis = 0;
  scope.add_marker("version", is_old ? 1 : 2);
  decoder_.emplace(scope, std::move(options), context.task.target_dictionary().size());
}

void DecoderModel::declare_softmax(std::int64_t width, bool shares_embedding) {
  const Scope scope = Scope(store_) / "decoder";
  const Embedding& embedding = decoder_->embedding();
  exit_.emplace(scope / "fc2", decoder_->output_channels(), width);
  output_ = declare_output(scope / "fc3", embedding.table().shape[0], width, decoder_->options().dropout,
                           shares_embedding ? &embedding : nullptr);
}

at::Tensor DecoderModel::decode(const PackedTokens& input, const Memory& memory, Mode mode) const {
  // Rows that have prompts are a decoder's, so a language model's are their own.
  fconv::WholeRows rows(input.sequences, memory.sequences.empty() ? input.sequences : memory.sequences);
  const at::Tensor embedded =
      decoder_->embed(to_tensor(input.tokens, device()), to_tensor(input.positions, device()), mode);
  return leave(
      (*decoder_)(embedded, rows, mode, memory.states).index_select(0, to_tensor(input.predicting, device())),
      rows, mode);
}

std::unique_ptr<Decoder> DecoderModel::start_steps(Memory memory) const {
  return std::make_unique<StepDecoder>(*this, std::move(memory));
}

std::int64_t DecoderModel::decoder_bytes(std::int64_t tokens, std::int64_t element_bytes) const {
  return decoder_->activations(tokens) * element_bytes + output_->working_bytes(tokens);
}

at::Tensor DecoderModel::leave(const at::Tensor& hidden, Timeline& timeline, Mode mode) const {
  return exit_ ? (*exit_)(hidden, timeline, {.dropout = in_mode(decoder_->options().dropout, mode)}) : hidden;
}

}  // namespace ckpt::train::conv_s2s
