#include "models/fconv/stack.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/glu.h>

#include <numbers>
#include <string>
#include <utility>

#include "nn/recompute.h"

namespace ckpt::train::fconv {
namespace {

/// Unlike in other models, the row of padding starts as random as the rest.
Embedding make_embedding(const Scope& scope, std::int64_t rows, std::int64_t width) {
  const Embedding embedding(scope, rows, width);
  embedding.table().init = {Init::Kind::normal, 0.1};
  return embedding;
}

/// A sum with the variance of its terms.
at::Tensor blend(const at::Tensor& left, const at::Tensor& right) {
  return (left + right).mul_(std::numbers::sqrt2 / 2);
}

at::Tensor without_padding(const at::Tensor& hidden, const Input& input) {
  return hidden.masked_fill(input.tokens.eq(pad_token).unsqueeze(1), 0);
}

}  // namespace

Stack::Stack(const Scope& scope, StackOptions options, std::int64_t symbols, std::int64_t position_rows)
    : options_(std::move(options)),
      tokens_(make_embedding(scope / "embed_tokens", symbols, options_.width)),
      positions_(make_embedding(scope / "embed_positions", position_rows, options_.width)),
      entrance_(
          make_linear(scope / "fc1", options_.width, options_.layers.front().channels, options_.dropout)),
      layers_(declare_layers(scope)),
      exit_(make_linear(scope / "fc2", options_.layers.back().channels, options_.output_width)) {}

std::vector<Stack::Layer> Stack::declare_layers(const Scope& scope) const {
  std::vector<Layer> layers(options_.layers.size());
  const auto for_each_layer = [&](const std::string& part, auto declare) {
    std::int64_t inputs = options_.layers.front().channels;
    for (std::size_t index = 0; index < layers.size(); ++index) {
      const LayerOptions& wanted = options_.layers[index];
      declare(layers[index], scope / part / std::to_string(index), wanted,
              std::exchange(inputs, wanted.channels));
    }
  };
  const std::int64_t width = options_.width;

  for_each_layer("projections", [&](Layer& layer, const Scope& own, auto& wanted, auto inputs) {
    if (inputs != wanted.channels) layer.shortcut.emplace(make_linear(own, inputs, wanted.channels));
  });
  for_each_layer("convolutions", [&](Layer& layer, const Scope& own, auto& wanted, auto inputs) {
    Init init = keeping_variance(wanted.kernel_width * inputs, options_.dropout);
    init.scale *= 2;  // the gate halves what passes through it
    layer.kernel = &own.add("weight", {wanted.kernel_width, inputs, 2 * wanted.channels}, init);
    layer.bias = &own.add("bias", {2 * wanted.channels}, {});
  });
  for_each_layer("attention", [&](Layer& layer, const Scope& own, auto& wanted, auto) {
    if (wanted.attends_to_prompt)
      layer.prompt_attention.emplace(own, wanted.channels, width, options_.prompt_attention);
  });
  const std::string self_attention = options_.is_decoder ? "selfattention" : "attention";
  for_each_layer(self_attention, [&](Layer& layer, const Scope& own, auto& wanted, auto) {
    if (wanted.attends_to_past)
      layer.self_attention.emplace(own, wanted.channels, width, options_.self_attention);
  });
  for_each_layer("attproj", [&](Layer& layer, const Scope& own, auto& wanted, auto) {
    if (wanted.attends_to_prompt)
      layer.query.emplace(make_linear(own, wanted.channels, width, options_.dropout));
  });
  return layers;
}

KeyValues Stack::encode(const Input& input, double gradient_scale) const {
  const at::Tensor embedded = embed(input);
  const at::Tensor keys = without_padding(run_layers(embedded, input, {}), input);
  if (keys.requires_grad())
    keys.register_hook([gradient_scale](const at::Tensor& gradient) { return gradient * gradient_scale; });
  return {keys, blend(keys, embedded)};
}

std::vector<KeyValues> Stack::read(const KeyValues& encoded, Timeline& timeline) const {
  std::vector<KeyValues> prompts;
  for (const Layer& layer : layers_)
    prompts.push_back(layer.prompt_attention ? layer.prompt_attention->read(encoded, timeline) : KeyValues());
  return prompts;
}

at::Tensor Stack::decode(const Input& input, std::span<const KeyValues> prompts) const {
  return run_layers(embed(input), input, prompts);
}

at::Tensor Stack::embed(const Input& input) const {
  return train::dropout(tokens_(input.tokens) + positions_(input.positions), options_.dropout, input.mode);
}

at::Tensor Stack::run_layers(const at::Tensor& embedded, const Input& input,
                             std::span<const KeyValues> prompts) const {
  at::Tensor hidden = entrance_(embedded);
  for (std::size_t index = 0; index < layers_.size(); ++index) {
    const Layer& layer = layers_[index];
    std::vector<at::Tensor> states{hidden};
    if (layer.prompt_attention)
      states.insert(states.end(), {embedded, prompts[index].keys, prompts[index].values});
    const Pass pass = [this, &layer, input](std::vector<at::Tensor> given) {
      given.resize(4);
      return run_layer(layer, given[0], given[1], {given[2], given[3]}, input);
    };
    hidden = options_.recomputes_layers ? recomputed(pass, states) : pass(states);
  }
  return exit_(hidden);
}

at::Tensor Stack::run_layer(const Layer& layer, const at::Tensor& below, const at::Tensor& embedded,
                            const KeyValues& prompt, const Input& input) const {
  Timeline& timeline = *input.timeline;
  at::Tensor hidden = train::dropout(options_.is_decoder ? below : without_padding(below, input),
                                     options_.dropout, input.mode);
  hidden = at::glu(timeline.convolve(hidden, layer.kernel->value, layer.bias->value));
  if (layer.prompt_attention && layer.query)
    hidden =
        (*layer.prompt_attention)((*layer.query)(hidden, {.residual = embedded}), prompt, hidden, timeline);
  if (layer.self_attention) hidden = (*layer.self_attention)(hidden, timeline);
  return blend(hidden, layer.shortcut ? (*layer.shortcut)(below) : below);
}

}  // namespace ckpt::train::fconv
