#include "merge/base_weights.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "ckpt/warning.h"
#include "diff/matching.h"
#include "model/generated.h"
#include "model/paths.h"
#include "model/views.h"
#include "settings/axes.h"
#include "settings/layer_names.h"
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

/// transformers 5 renames the modules of a ViT as it loads one, and an adapter has the new names.
std::string as_vit_stores(std::string name) {
  constexpr auto renamings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"layers.", "encoder.layer."},
      {".attention.q_proj.", ".attention.attention.query."},
      {".attention.k_proj.", ".attention.attention.key."},
      {".attention.v_proj.", ".attention.attention.value."},
      {".attention.o_proj.", ".attention.output.dense."},
      {".mlp.fc1.", ".intermediate.dense."},
      {".mlp.fc2.", ".output.dense."},
  });
  for (const auto& [loaded, stored] : renamings) name = replace_all(name, loaded, stored);
  return name;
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
  const bool is_vit = is_one_of(config_["model_type"].text().value_or(""),
                                {"vit", "deit", "beit", "ijepa", "vivit", "audio-spectrogram-transformer"});
  const std::string canonical = canonical_name(is_vit ? as_vit_stores(name) : name);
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

bool BaseWeights::follows_vocabulary(const BaseWeight& weight) const {
  const Shape& shape = weight.values.shape;
  if (shape.empty()) return false;
  if (const AxisKind axis = axis_of(weight.name, 0, shape.size()); axis != AxisKind::unknown)
    return axis == AxisKind::vocabulary;
  return shape.size() == 2 && shape[0] == config_["vocab_size"].integer() && !layer_name(weight.name) &&
         !contains(weight.name, "position");
}

void BaseWeights::warn_of_lost_ties() {
  std::map<ViewKey, const BaseWeight*> first_on;
  for (const BaseWeight& weight : weights_) {
    if (!weight.stored || weight.values.element_count() == 0) continue;
    const BaseWeight& first = *first_on.try_emplace(view_key(weight.stored->tensor()), &weight).first->second;
    if ((first.is_changed || weight.is_changed) && view_key(first.values) != view_key(weight.values))
      draft_.warnings.push_back(coded("untied", "the adapter makes " + weight.name + " differ from " +
                                                    first.name +
                                                    ", so the model that loads it must not tie them"));
  }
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
