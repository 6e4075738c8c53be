#include "merge/tied_embeddings.h"

#include <fmt/format.h>

#include <algorithm>

#include "diff/comparison.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool have_equal_values(const BaseWeight& one, const BaseWeight& other, Progress& progress) {
  if (view_key(one.values) == view_key(other.values)) return true;
  const TensorPair pair{&one.values, &other.values, false};
  return one.values.shape == other.values.shape && compare({&pair, 1}, {}, progress).front().equal == true;
}

std::vector<std::string> adapted_names(const Adapter& adapter) {
  std::vector<std::string> names;
  for (const LoraLayer& layer : adapter.layers) names.push_back(layer.module + ".weight");
  for (const SavedTensor& saved : adapter.saved) names.push_back(saved.name);
  return names;
}

bool predicts_tokens(const Value& task, std::string_view model_class) {
  if (task.text()) return is_one_of(*task.text(), {"CAUSAL_LM", "SEQ_2_SEQ_LM"});
  return contains(model_class, "LM")
             ? !model_class.ends_with("LMModel")
             : model_class.ends_with("Generation") || model_class.ends_with("PreTraining");
}

}  // namespace

TiedEmbeddings::TiedEmbeddings(BaseWeights& base, const Adapter& adapter, Progress& progress) : base_(base) {
  const Value& config = base.config();
  const Framework& framework = *base.inventory().layout.framework;
  // A config that is silent means its class's default. If that did not tie, the head would be stored.
  const bool may_tie = config["tie_word_embeddings"].boolean().value_or(
      config["text_config"]["tie_word_embeddings"].boolean().value_or(true));
  if (!framework.tied_as || !may_tie) return;
  const Value tying = Dict{{"tie_word_embeddings", true}};
  const auto kind_of = [&](const std::string& name) { return framework.tied_as(tying, name); };
  BaseWeight& source = *std::ranges::max_element(base.all(), {}, [&](const BaseWeight& weight) {
    return std::pair(kind_of(weight.name), weight.values.element_count());
  });
  std::vector<std::string> names = adapted_names(adapter);
  std::erase_if(names, [&](const std::string& name) { return kind_of(name) == TiedAs::never; });
  if (kind_of(source.name) < TiedAs::embedding || names.empty()) return;

  members_.push_back(&source);
  bool has_head = false;
  for (BaseWeight& weight : base.all()) {
    if (kind_of(weight.name) == TiedAs::never || &weight == &source) continue;
    has_head = has_head || kind_of(weight.name) == TiedAs::head;
    if (have_equal_values(source, weight, progress)) members_.push_back(&weight);
  }
  const Value trained_class = adapter.config["auto_mapping"]["base_model_class"];
  model_class_ = (trained_class.text() ? trained_class : config["architectures"]["0"]).text().value_or("");
  if (!has_head && predicts_tokens(adapter.config["task_type"], model_class_) &&
      std::ranges::count(names, TiedAs::head, kind_of) == 0)
    names.emplace_back("lm_head.weight");
  for (const std::string& name : names) {
    if (kind_of(name) < kind_of(source.name) && !base.find(name))
      members_.push_back(&base.add({name, source.values, source.dtype}));
  }
}

std::vector<BaseWeight*> TiedEmbeddings::with(const BaseWeight& weight) const {
  return std::ranges::count(members_, &weight) > 0 ? members_ : std::vector<BaseWeight*>();
}

/// In other models the setting ties more than the head, or changes what the model computes.
bool TiedEmbeddings::can_untie() const {
  const auto is_masked_head = [](const BaseWeight& weight) {
    return contains(weight.name, "predictions.") || contains(weight.name, "lm_head.dense.");
  };
  const Value& config = base_.config();
  return members_.size() == 2 && members_.back()->name == "lm_head.weight" &&
         config["is_encoder_decoder"].boolean() != true && !contains(model_class_, "MaskedLM") &&
         !is_one_of(config["model_type"].text().value_or(""), {"gpt_neox", "biogpt", "rwkv"}) &&
         std::ranges::none_of(base_.all(), is_masked_head);
}

void TiedEmbeddings::settle(Rewrite& draft, Progress& progress) {
  if (std::ranges::none_of(members_, &BaseWeight::is_changed)) return;
  BaseWeight& source = *members_.front();
  const auto parted = std::ranges::find_if(
      members_, [&](const BaseWeight* member) { return !have_equal_values(source, *member, progress); });
  if (parted == members_.end()) {
    for (BaseWeight* member : members_) {
      member->values = source.values;
      member->is_changed = member->stored != nullptr;
    }
    return;
  }
  if (!can_untie()) {
    throw Error(fmt::format("the adapter makes {} differ from {}, and this kind of model cannot untie them",
                            (*parted)->name, source.name),
                Hint{"keep the adapter apart, or train it with ensure_weight_tying"});
  }
  // As a copy, even where the adapter has left it alone.
  (*parted)->is_changed = true;
  base_.config().dict()->set("tie_word_embeddings", false);
  if (Dict* text = base_.config()["text_config"].dict()) text->set("tie_word_embeddings", false);
  draft.notes.push_back(
      fmt::format("The adapter makes {} differ from {}, so tie_word_embeddings is now false.",
                  (*parted)->name, source.name));
}

}  // namespace ckpt
