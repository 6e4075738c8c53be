#include "models/fconv/network.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/glu.h>

#include <algorithm>
#include <string>
#include <utility>

namespace ckpt::train::fconv {
namespace {

SoftmaxOutput declare_output(const Scope& scope, const Blueprint& blueprint) {
  const StackOptions& decoder = blueprint.options.decoder;
  const Parameter& weight = scope
                                .add("weight", {blueprint.target_symbols, decoder.output_width},
                                     keeping_variance(decoder.output_width, decoder.dropout))
                                .used_as(Parameter::Use::also_projection);
  return SoftmaxOutput(weight, &scope.add("bias", {blueprint.target_symbols}, {}));
}

}  // namespace

Fusion::Fusion(const Scope& scope, std::int64_t width)
    : own_gate_(make_linear(scope / "gate1" / "0", 2 * width, width)),
      pretrained_gate_(make_linear(scope / "gate2" / "0", 2 * width, width)) {
  const auto add_layer = [&](int number, std::int64_t inputs, std::int64_t outputs) {
    const Linear linear = make_linear(scope / "joining" / std::to_string(number), inputs, outputs);
    joining_.emplace_back(linear, LayerNorm(scope / "joining" / std::to_string(number + 1), outputs));
  };
  add_layer(0, 2 * width, 2 * width);
  add_layer(3, width, 2 * width);
  add_layer(6, width, width);
}

at::Tensor Fusion::operator()(const at::Tensor& own, const at::Tensor& pretrained) const {
  const at::Tensor both = at::cat({own, pretrained}, 1);
  at::Tensor hidden = both * at::cat({own_gate_(both), pretrained_gate_(both)}, 1).sigmoid();
  for (const auto& layer : joining_) {
    hidden = layer.second(layer.first(hidden));
    if (&layer != &joining_.back()) hidden = at::glu(hidden);
  }
  return hidden;
}

Network::Network(const Scope& encoders, const Scope& decoder, const Blueprint& blueprint,
                 const Blueprint* pretrained)
    : encoder_(encoders / "encoder", blueprint.options.encoder, blueprint.source_symbols,
               blueprint.position_rows.source),
      pretrained_(pretrained ? std::make_unique<Network>(encoders.frozen() / "pretrained",
                                                         decoder.frozen() / "pretrained_decoder", *pretrained)
                             : nullptr),
      decoder_(decoder, blueprint.options.decoder, blueprint.target_symbols, blueprint.position_rows.target),
      output_(declare_output(decoder / "fc3", blueprint)) {
  decoder.add_marker("version", 2);
  if (pretrained) fusion_.emplace(decoder, decoder_.options().output_width);
}

std::vector<KeyValues> Network::read_prompts(const Input& source) const {
  const auto readers = std::ranges::count_if(decoder_.options().layers, &LayerOptions::attends_to_prompt);
  std::vector<KeyValues> prompts =
      decoder_.read(encoder_.encode(source, 0.5 / static_cast<double>(readers)), *source.timeline);
  if (pretrained_) std::ranges::move(pretrained_->read_prompts(source), std::back_inserter(prompts));
  return prompts;
}

at::Tensor Network::features(const Input& target, std::span<const KeyValues> prompts) const {
  const StackOptions& options = decoder_.options();
  at::Tensor own = train::dropout(decoder_.decode(target, prompts), options.dropout, target.mode);
  if (!fusion_) return own;
  return (*fusion_)(own, pretrained_->decoder_.decode(target, prompts.subspan(options.layers.size())));
}

}  // namespace ckpt::train::fconv
