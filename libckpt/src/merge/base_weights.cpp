#include "merge/base_weights.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "diff/matching.h"
#include "model/generated.h"
#include "model/paths.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The starts of names that transformers takes for one another.
std::vector<std::pair<std::string, std::string>> equivalent_prefixes(const Value& config) {
  std::vector<std::pair<std::string, std::string>> pairs = {
      {"model.language_model.", "language_model.model."},
      {"model.language_model.", "model."},
      {"lm_head.", "language_model.lm_head."},
      {"cls.predictions.decoder.bias", "cls.predictions.bias"},
      {"lm_head.decoder.bias", "lm_head.bias"},
  };
  // A model with a head keeps the bare model under one such name.
  for (const std::string_view trunk :
       std::to_array<std::string_view>({"model", "transformer", "bert", "roberta", "deberta",
                                        config["model_type"].text().value_or("model")}))
    pairs.emplace_back(std::string(trunk) + '.', "");
  return pairs;
}

Dict& state_dict_of(const Checkpoint& checkpoint, const NamedTensor& named) {
  const std::size_t slash = named.path.rfind('/');
  return *checkpoint.root.at(slash == std::string::npos ? "" : named.path.substr(0, slash)).fields();
}

}  // namespace

BaseWeights::BaseWeights(Rewrite& draft, const ExactValues& exact)
    : draft_(draft),
      config_(draft.checkpoint.source.metadata["config"]),
      inventory_(take_inventory(draft.checkpoint)) {
  if (!inventory_.emas.empty())
    throw Error("it has an EMA copy, which would not get the adapter",
                Hint{"choose one set of weights first, with `ckpt strip --drop-ema`"});
  for (const NamedTensor& named : inventory_.tensors) {
    if (!named.is_weight()) continue;
    if (!named.state_dict || named.form == Form::meta)
      throw Error(named.name + " is no plain tensor of a state dict", Hint{"give a base that is whole"});
    const auto decoded = exact.find(&named.record());
    add({named.name, decoded == exact.end() ? named.tensor() : decoded->second, named.tensor().dtype,
         &named});
  }
  if (weights_.empty())
    throw Error("it has no main weights to merge into", Hint{"give the folder of the part that was adapted"});
}

BaseWeight& BaseWeights::add(BaseWeight weight) {
  BaseWeight& added = weights_.emplace_back(std::move(weight));
  by_name_[added.name] = &added;
  by_name_.try_emplace(canonical_name(added.name), &added);
  return added;
}

BaseWeight* BaseWeights::find(const std::string& name) {
  const std::string canonical = canonical_name(name);
  for (const std::string& spelling : {name, canonical}) {
    if (const auto found = by_name_.find(spelling); found != by_name_.end()) return found->second;
  }
  std::set<BaseWeight*> candidates;
  const auto try_prefix = [&](const std::string& from, const std::string& to) {
    if (!canonical.starts_with(from)) return;
    if (const auto found = by_name_.find(to + canonical.substr(from.size())); found != by_name_.end())
      candidates.insert(found->second);
  };
  for (const auto& [one, other] : equivalent_prefixes(config_)) {
    try_prefix(one, other);
    try_prefix(other, one);
  }
  return candidates.size() == 1 ? *candidates.begin() : nullptr;
}

void BaseWeights::store(std::optional<DType> dtype) {
  std::unordered_map<const TensorRecord*, std::size_t> names_of;
  for (const NamedTensor& named : inventory_.tensors) ++names_of[&named.record()];
  std::map<ViewKey, Tensor> results;
  for (const BaseWeight& weight : weights_) {
    if (!weight.is_changed) continue;
    // Names that still have one tensor stay tied.
    const auto [result, is_new] = results.try_emplace(view_key(weight.values), weight.values);
    const DType target = dtype.value_or(weight.dtype);
    if (is_new && is_floating(weight.dtype)) result->second = rounded(weight.values, target, weight.name);
    if (!weight.stored) {
      state_dict_of(draft_.checkpoint, *weights_.front().stored).set(weight.name, result->second);
    } else if (--names_of[&weight.stored->record()] > 0) {
      state_dict_of(draft_.checkpoint, *weight.stored)
          .set(split_path(weight.stored->path).back(), result->second);
    } else {
      // The record stays, so the guard knows the weight.
      weight.stored->tensor() = result->second;
    }
  }
}

}  // namespace ckpt
