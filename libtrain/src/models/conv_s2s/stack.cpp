#include "models/conv_s2s/stack.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_weight_norm.h>
#include <ATen/ops/glu.h>

#include <cmath>
#include <numbers>
#include <string>

namespace ckpt::train::conv_s2s {
namespace {

Embedding make_embedding(const Scope& scope, std::int64_t rows, std::int64_t width) {
  const Embedding embedding(scope, rows, width);
  embedding.table().init.scale = 0.1;
  return embedding;
}

class NormedSoftmax : public SoftmaxOutput {
 public:
  NormedSoftmax(const Parameter& bias, const Parameter& lengths, const Parameter& directions)
      : SoftmaxOutput(directions, &bias), lengths_(lengths), directions_(directions) {}

 private:
  at::Tensor weight() const override { return at::_weight_norm(directions_.value, lengths_.value); }

  const Parameter& lengths_;
  const Parameter& directions_;
};

}  // namespace

at::Tensor blend(const at::Tensor& left, const at::Tensor& right) {
  return (left + right).mul_(std::numbers::sqrt2 / 2);
}

Stack::Stack(const Scope& scope, StackOptions options, std::int64_t symbols)
    : options_(std::move(options)),
      tokens_(make_embedding(scope / "embed_tokens", symbols, options_.width)),
      positions_(options_.position_rows > 0
                     ? std::optional(
                           make_embedding(scope / "embed_positions", options_.position_rows, options_.width))
                     : std::nullopt),
      entrance_(scope / "fc1", options_.width, options_.layers.front().channels, options_.dropout),
      layers_(declare_layers(scope)) {}

/// fairseq registers one part of all the layers, and then the next part.
std::vector<Stack::Layer> Stack::declare_layers(const Scope& scope) const {
  const std::vector<LayerOptions>& wanted = options_.layers;
  const auto inputs_of = [&](std::size_t index) { return wanted[index == 0 ? 0 : index - 1].channels; };
  std::vector<Layer> layers(wanted.size());

  for (std::size_t index = 0; index < layers.size(); ++index) {
    if (wanted[index].residual == 0) continue;
    const std::int64_t carried = inputs_of(index + 1 - wanted[index].residual);
    if (carried != wanted[index].channels)
      layers[index].shortcut.emplace(scope / "projections" / std::to_string(index), carried,
                                     wanted[index].channels);
  }
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const Scope own = scope / "convolutions" / std::to_string(index);
    const Shape kernel{wanted[index].kernel_width, inputs_of(index), 2 * wanted[index].channels};
    Shape lengths{1, 1, 1};
    lengths[options_.normed_axis] = kernel[options_.normed_axis];
    Init init = fconv::keeping_variance(kernel[0] * kernel[1], options_.dropout);
    init.scale *= 2;  // the gate halves what passes through it
    layers[index].bias = &own.add("bias", {kernel[2]}, {});
    layers[index].lengths = &own.add("weight_g", lengths, {});
    layers[index].directions = &own.add("weight_v", kernel, init);
  }
  for (std::size_t index = 0; index < layers.size(); ++index) {
    if (!wanted[index].attends_to_prompt) continue;
    const Scope own = scope / "attention" / std::to_string(index);
    layers[index].attention.emplace(
        AttentionLayer{{own / "in_projection", wanted[index].channels, options_.width},
                       {own / "out_projection", options_.width, wanted[index].channels}});
  }
  return layers;
}

at::Tensor Stack::embed(const at::Tensor& tokens, const at::Tensor& positions, Mode mode) const {
  const at::Tensor embedded = tokens_(tokens);
  return train::dropout(positions_ ? embedded + (*positions_)(positions) : embedded, options_.dropout, mode);
}

at::Tensor Stack::operator()(const at::Tensor& embedded, Timeline& timeline, Mode mode,
                             const KeyValues& memory, const QueryObserver& observe) const {
  std::vector<at::Tensor> states{entrance_(embedded, timeline)};
  for (std::size_t index = 0; index < layers_.size(); ++index) {
    const Layer& layer = layers_[index];
    const at::Tensor kernel = timeline.constant([&] {
      return at::_weight_norm(layer.directions->value, layer.lengths->value, options_.normed_axis);
    });
    at::Tensor hidden = at::glu(
        timeline.convolve(train::dropout(states.back(), options_.dropout, mode), kernel, layer.bias->value));

    if (layer.attention) {
      // These scores are not scaled, so this undoes what attend() does.
      const at::Tensor queries =
          blend(layer.attention->input(hidden, timeline), embedded) * std::sqrt(options_.width);
      if (observe) observe(queries);
      hidden =
          blend(layer.attention->output(timeline.attend_to_prompt(queries, memory, 1), timeline), hidden);
    }
    if (const std::int64_t back = options_.layers[index].residual; back > 0) {
      const at::Tensor& carried = states.end()[-back];
      hidden = blend(hidden, layer.shortcut ? (*layer.shortcut)(carried, timeline) : carried);
    }
    states.push_back(std::move(hidden));
  }
  return states.back();
}

std::int64_t Stack::activations(std::int64_t tokens) const {
  std::int64_t elements = 3 * tokens * options_.width;
  for (const Layer& layer : layers_) {
    const Shape& kernel = layer.directions->shape;
    // Its windows, the gate's input and output, and its state; attention adds two projections and their
    // inputs.
    const std::int64_t attention = layer.attention ? 3 * options_.width + kernel[2] / 2 : 0;
    elements += tokens * (kernel[0] * kernel[1] + 2 * kernel[2] + attention) + layer.directions->size;
  }
  return elements;
}

std::unique_ptr<OutputLayer> declare_output(const Scope& scope, std::int64_t symbols, std::int64_t width,
                                            double dropout, const Embedding* shared) {
  if (shared) {
    const Parameter& table = scope.tie("weight", shared->table());
    return std::make_unique<SoftmaxOutput>(table, &scope.add("bias", {symbols}, fan_in_uniform(width)));
  }
  const Parameter& bias = scope.add("bias", {symbols}, {});
  const Parameter& lengths = scope.add("weight_g", {symbols, 1}, {});
  return std::make_unique<NormedSoftmax>(
      bias, lengths, scope.add("weight_v", {symbols, width}, fconv::keeping_variance(width, dropout)));
}

}  // namespace ckpt::train::conv_s2s
