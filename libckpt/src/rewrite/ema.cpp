#include <fmt/format.h>

#include <map>
#include <unordered_map>

#include "layout/recognise.h"
#include "model/views.h"
#include "rewrite/steps.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using Averages = std::unordered_map<std::string, Tensor>;

/// fairseq's EMA copy carries `version` 1, which would make it drop the final norms on loading.
bool is_averaged(const NamedTensor& weight) { return weight.is_weight() && !is_bookkeeping(weight.name); }

Averages averages_in(const Inventory& inventory, std::size_t section) {
  Averages averages;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.section != section) continue;
    averages.emplace(without_wrappers(named.name), named.tensor());
    // Helper classes keep the values one key further down, as in `shadow.fc.weight`.
    averages.emplace(without_wrappers(named.name.substr(named.name.find('.') + 1)), named.tensor());
  }
  return averages;
}

const Tensor* average_of(const NamedTensor& weight, const Averages& averages) {
  for (const std::string& name : ema_spellings(weight.name)) {
    const auto found = averages.find(name);
    // Shortened names are only trusted while they still say which module they mean.
    const bool is_telling = name == without_wrappers(weight.name) || !is_one_of(name, {"weight", "bias"});
    if (found != averages.end() && is_telling && found->second.shape == weight.tensor().shape)
      return &found->second;
  }
  return nullptr;
}

}  // namespace

void lay_ema_over_weights(Rewrite& draft) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  const Section* section = inventory.layout.first(Role::ema);
  if (!section) throw Error("it has no EMA copy of its weights; leave out --use-ema");
  const Averages averages = averages_in(inventory, section - inventory.layout.sections.data());

  // By view, so that names that were tied stay tied, even where the EMA lists only one of them.
  std::map<ViewKey, const Tensor*> by_view;
  for (const NamedTensor& named : inventory.tensors) {
    const Tensor* average = is_averaged(named) ? average_of(named, averages) : nullptr;
    if (average) by_view.emplace(view_key(named.tensor()), average);
  }
  std::vector<std::pair<Tensor*, const Tensor*>> replacements;
  std::vector<std::string> kept;
  for (const NamedTensor& named : inventory.tensors) {
    if (!is_averaged(named)) continue;
    if (const auto found = by_view.find(view_key(named.tensor())); found != by_view.end()) {
      replacements.emplace_back(&named.tensor(), found->second);
    } else {
      kept.push_back(named.name);
    }
  }
  if (replacements.empty()) {
    throw Error(fmt::format(
        "no tensor of the EMA in {} has the name and shape of a weight, so it cannot stand in for them",
        section->name));
  }
  for (const auto& [weight, average] : replacements) *weight = *average;
  draft.notes.push_back(fmt::format("The weights are now the EMA values from {}.", section->name));
  if (!kept.empty())
    draft.warnings.push_back("the EMA lacks these weights, which keep their live values: " +
                             list_some(kept, 4));
}

}  // namespace ckpt
