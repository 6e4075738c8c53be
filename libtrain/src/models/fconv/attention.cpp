#include "models/fconv/attention.h"

#include <ATen/ops/_weight_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/glu.h>

#include <cmath>
#include <ranges>
#include <string>

namespace ckpt::train::fconv {
namespace {

std::vector<HeadGroup> declare_groups(const Scope& scope, std::int64_t channels, std::int64_t width,
                                      const AttentionOptions& options) {
  if (!options.downsamples) return {HeadGroup(scope / "attention_module", width, width, channels, options)};
  const std::int64_t head_width = width / options.heads;
  std::vector<HeadGroup> groups;
  for (std::int64_t head = 0; head < options.heads; ++head)
    groups.emplace_back(scope / std::to_string(head), width, head_width, head_width, options);
  return groups;
}

}  // namespace

Init keeping_variance(std::int64_t inputs, double dropout) {
  return {Init::Kind::normal, std::sqrt((1 - dropout) / static_cast<double>(inputs))};
}

Linear make_linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs, double dropout) {
  return {scope, inputs, outputs, keeping_variance(inputs, dropout), Init{}};
}

NormedLinear::NormedLinear(const Scope& scope, std::int64_t inputs, std::int64_t outputs, double dropout)
    : bias_(scope.add("bias", {outputs}, {})),
      lengths_(scope.add("weight_g", {outputs, 1}, {})),
      directions_(scope.add("weight_v", {outputs, inputs}, keeping_variance(inputs, dropout))) {}

at::Tensor NormedLinear::operator()(const at::Tensor& input, Timeline& timeline,
                                    const Epilogue& epilogue) const {
  const auto normalize = [this] { return at::_weight_norm(directions_.value, lengths_.value); };
  return train::linear(input, timeline.constant(normalize), bias_.value, epilogue);
}

void match_lengths_to_directions(const ParameterStore& store, const at::Tensor& flat) {
  const auto& parameters = store.parameters();
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    if (!parameters[index].names.front().ends_with(".weight_g")) continue;
    const at::Tensor squares = parameters[index + 1].view_of(flat).square();
    parameters[index].view_of(flat).copy_(squares.sum_to_size(parameters[index].shape).sqrt());
  }
}

Projection::Projection(const Scope& scope, std::int64_t inputs, std::int64_t outputs,
                       const AttentionOptions& options) {
  if (options.is_gated) {
    layers_.emplace_back(scope / "0", inputs, 4 * outputs);
    layers_.emplace_back(scope / "2", 2 * outputs, 2 * outputs);
    layers_.emplace_back(scope / "4", outputs, outputs);
  } else {
    layers_.emplace_back(scope, inputs, outputs);
  }
  // fairseq's checkpoints hold their parameters either way.
  if (!options.projects_input) layers_.clear();
}

at::Tensor Projection::operator()(const at::Tensor& input, Timeline& timeline) const {
  if (layers_.empty()) return input;
  at::Tensor hidden = layers_.front()(input, timeline);
  for (const NormedLinear& layer : layers_ | std::views::drop(1)) hidden = layer(at::glu(hidden), timeline);
  return hidden;
}

// fairseq counts downsampling as layer 0 of the keys and the values.
HeadGroup::HeadGroup(const Scope& scope, std::int64_t inputs, std::int64_t width, std::int64_t outputs,
                     const AttentionOptions& options)
    : query(scope / "in_proj_q", inputs, width, options),
      key(scope / "in_proj_k" / (options.downsamples ? "1" : "0"), inputs, width, options),
      value(scope / "in_proj_v" / (options.downsamples ? "1" : "0"), inputs, width, options),
      output(scope / "out_proj", width, outputs) {}

PromptAttention::PromptAttention(const Scope& scope, std::int64_t channels, std::int64_t width,
                                 const AttentionOptions& options)
    : heads_(options.heads), projections_(scope / "attention_module", width, width, channels, options) {}

KeyValues PromptAttention::read(const KeyValues& encoded, Timeline& timeline) const {
  return {projections_.key(encoded.keys, timeline), projections_.value(encoded.values, timeline)};
}

at::Tensor PromptAttention::operator()(const at::Tensor& queries, const KeyValues& prompt,
                                       const at::Tensor& residual, Timeline& timeline) const {
  const at::Tensor found = timeline.attend_to_prompt(projections_.query(queries, timeline), prompt, heads_);
  return projections_.output(found, timeline, {.residual = residual});
}

SelfAttention::SelfAttention(const Scope& scope, std::int64_t channels, std::int64_t width,
                             const AttentionOptions& options)
    : heads_in_group_(options.downsamples ? 1 : options.heads),
      groups_(declare_groups(scope / "attention", channels, width, options)),
      joining_(options.downsamples
                   ? std::make_optional<NormedLinear>(scope / "attention" / "out_proj", width, channels)
                   : std::nullopt),
      query_(make_linear(scope / "in_proj_q", channels, width)),
      key_(make_linear(scope / "in_proj_k", channels, width)),
      value_(make_linear(scope / "in_proj_v", channels, width)),
      norm_(scope / "ln", channels) {}

at::Tensor SelfAttention::operator()(const at::Tensor& input, Timeline& timeline) const {
  const at::Tensor queries = query_(input);
  const at::Tensor keys = key_(input);
  const at::Tensor values = value_(input);
  std::vector<at::Tensor> results;
  for (const HeadGroup& group : groups_) {
    const std::int64_t stride = std::ssize(results) + 1;
    const KeyValues own{group.key(timeline.every(stride, keys), timeline),
                        group.value(timeline.every(stride, values), timeline)};
    const at::Tensor found =
        timeline.attend_to_past(group.query(queries, timeline), own, heads_in_group_, stride);
    results.push_back(group.output(found, timeline, {.residual = joining_ ? at::Tensor() : input}));
  }
  return norm_(joining_ ? (*joining_)(at::cat(results, 1), timeline, {.residual = input}) : results.front());
}

}  // namespace ckpt::train::fconv
