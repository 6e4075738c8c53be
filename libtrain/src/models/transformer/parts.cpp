#include "models/transformer/parts.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "models/transformer/old_weights.h"

namespace ckpt::train {

bool declare_final_norm(const Scope& scope, const StackOptions& stack, bool allowed,
                        const StoredWeights* stored) {
  const bool is_old = stack.pre_norm && stored && predates_final_norm(*stored, scope.prefix(), stack.side);
  scope.add_marker("version", is_old ? 1 : 3);
  return stack.pre_norm && allowed && !is_old;
}

std::unique_ptr<Linear> resizing(const Scope& scope, std::int64_t inputs, std::int64_t outputs) {
  if (inputs == outputs) return nullptr;
  return std::make_unique<Linear>(scope, inputs, outputs, xavier(inputs, outputs), std::nullopt);
}

const Parameter& declare_projection(const Scope& scope, std::int64_t symbols, std::int64_t width,
                                    const Embedding* shared) {
  const Scope own = scope / "output_projection";
  Parameter& weight =
      shared ? own.tie("weight", shared->table()) : own.add("weight", {symbols, width}, unit_rows(width));
  return weight.used_as(Parameter::Use::also_projection);
}

Tokens absent_specials(const OptionGroup& in) {
  const Value ids = Value(in.options().stored().values)["huggingface_special_ids"];
  Tokens absent;
  for (Token token = 0; token < special_token_count; ++token)
    if (token != eos_token && ids[std::to_string(token)].integer() == -1) absent.push_back(token);
  return absent;
}

void start_as_bert(ParameterStore& store) {
  for (Parameter& parameter : store.parameters()) {
    if (parameter.shape.size() == 2) parameter.init = {Init::Kind::normal, 0.02, parameter.init.zero_row};
    if (parameter.names.front().ends_with(".bias")) parameter.init = {};
  }
}

void prune_layers(StoredWeights& weights, const std::string& prefix, const StackOptions& stack) {
  const std::vector<std::int64_t>& kept = stack.kept_layers;
  const auto layer = [&](std::int64_t number) { return fmt::format("{}layers.{}.", prefix, number); };
  std::int64_t count = 0;
  while (weights.tensors.contains(layer(count) + "fc1.weight")) ++count;
  // A run that resumes with the flags that it started with finds its layers pruned already.
  if (kept.empty() || count == std::ssize(kept)) return;
  if (kept.back() >= count)
    throw Error(weights.file,
                fmt::format("--{0}-layers-to-keep names layer {1}, but its {0} has {2}, numbered from 0",
                            stack.side, kept.back(), format_count(count, "layer")));

  std::map<std::string, Tensor> renumbered;
  for (const auto& [name, tensor] : weights.tensors)
    for (std::int64_t place = 0; place < std::ssize(kept); ++place)
      if (const std::string old = layer(kept[place]); name.starts_with(old))
        renumbered.emplace(layer(place) + name.substr(old.size()), tensor);
  std::erase_if(weights.tensors,
                [&](const auto& entry) { return entry.first.starts_with(prefix + "layers."); });
  weights.tensors.merge(renumbered);
}

}  // namespace ckpt::train
