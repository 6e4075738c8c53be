#include "search/alignment.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>

namespace ckpt::train {
namespace {

/// As [step, sentence, source token], on the CPU.
at::Tensor attention_of(const Model& model, const Batch& batch,
                        const std::vector<std::vector<std::int64_t>>& inputs) {
  const std::unique_ptr<Decoder> decoder = model.start_decoding(batch);
  decoder->keep_attention();
  std::vector<at::Tensor> steps;
  for (const auto& tokens : inputs) {
    decoder->advance(to_tensor(tokens, model.device()));
    steps.push_back(decoder->attention());
  }
  return at::stack(steps).to(at::kCPU, at::kFloat);
}

/// What the decoder reads at each step, for each sentence's hypothesis of that rank. Empty if none has one.
std::vector<std::vector<std::int64_t>> inputs_of(std::span<const Generation> generations, std::size_t rank) {
  std::vector<std::vector<std::int64_t>> inputs;
  for (std::size_t row = 0; row < generations.size(); ++row) {
    if (rank >= generations[row].hypotheses.size()) continue;
    const Tokens& tokens = generations[row].hypotheses[rank].tokens;
    inputs.resize(std::max(inputs.size(), tokens.size()),
                  std::vector<std::int64_t>(generations.size(), eos_token));
    for (std::size_t step = 0; step < tokens.size(); ++step)
      inputs[step][row] = step == 0 ? generations[row].sample.start : tokens[step - 1];
  }
  return inputs;
}

}  // namespace

void add_attention(std::span<const Model* const> models, const Batch& batch,
                   std::span<Generation> generations) {
  const at::NoGradGuard no_gradients;
  for (std::size_t rank = 0;; ++rank) {
    const auto inputs = inputs_of(generations, rank);
    if (inputs.empty()) return;
    std::vector<at::Tensor> opinions;
    for (const Model* model : models) opinions.push_back(attention_of(*model, batch, inputs));
    const at::Tensor mean = at::stack(opinions).mean(0).contiguous();
    const auto weights = mean.accessor<float, 3>();

    for (std::int64_t row = 0; row < std::ssize(generations); ++row) {
      Generation& generation = generations[row];
      if (rank >= generation.hypotheses.size()) continue;
      Attention& attention = generation.attention.emplace_back();
      for (std::int64_t step = 0; step < std::ssize(generation.hypotheses[rank].tokens); ++step)
        attention.emplace_back(weights[step][row].data(),
                               weights[step][row].data() + generation.sample.source.size());
    }
  }
}

}  // namespace ckpt::train
