#include <fmt/format.h>

#include <map>
#include <set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "layout/ema_twins.h"
#include "model/views.h"
#include "rewrite/steps.h"
#include "support/strings.h"

namespace ckpt {
namespace {

void lay_over(Rewrite& draft, const Inventory& inventory, const Ema& ema) {
  // By view, so that names that were tied stay tied, even where the EMA lists only one of them.
  std::map<ViewKey, const NamedTensor*> by_view;
  for (const auto& [average, live] : ema.twins) {
    // fairseq's EMA copy carries `version` 1, which would make it drop the final norms on loading.
    if (!inventory.tensors[live].is_for_loader())
      by_view.emplace(view_key(inventory.tensors[live].tensor()), &inventory.tensors[average]);
  }
  std::vector<std::string> kept;
  for (const std::size_t live : ema.lacking) {
    const NamedTensor& named = inventory.tensors[live];
    if (!named.is_for_loader() && !by_view.contains(view_key(named.tensor()))) kept.push_back(named.name);
  }
  const Section& section = inventory.layout.sections[ema.section];
  for (const auto& [view, average] : by_view) {
    // A flat format must go on storing the names that lie inside the state dict.
    if (!section.key_prefix.empty())
      draft.ties.push_back(
          {{average->value}, {"ema", static_cast<std::int64_t>(average->tensor().byte_count())}});
  }
  std::vector<std::pair<Tensor*, Tensor>> replacements;
  for (const NamedTensor& named : inventory.tensors) {
    const auto found = by_view.find(view_key(named.tensor()));
    if (found != by_view.end() && named.role != Role::optimizer)
      replacements.emplace_back(&named.tensor(), found->second->tensor());
  }
  for (auto& [weight, average] : replacements) *weight = std::move(average);
  draft.notes.push_back(
      fmt::format("The weights in {} are now the EMA values from {}.", ema.networks.front(), section.name));
  if (!kept.empty())
    draft.warnings.push_back(coded(
        "partial_ema", "the EMA lacks these weights, which keep their live values: " + list_some(kept, 4)));
}

}  // namespace

void tell_of_kept_emas(Rewrite& draft, const Inventory& inventory) {
  for (const Ema& ema : inventory.emas) {
    const Section& section = inventory.layout.sections[ema.section];
    std::uint64_t bytes = 0;
    for (const Ema::Twins& twins : ema.twins) {
      const Tensor& average = inventory.tensors[twins.average].tensor();
      if (average.storage != inventory.tensors[twins.live].tensor().storage) bytes += average.byte_count();
    }
    if (!section.is_model() || bytes == 0) continue;
    draft.notes.push_back(
        fmt::format("Kept the EMA in {} beside {}, since {}. --use-ema or --drop-ema would save {}.",
                    section.name, join(ema.networks, " and "),
                    section.ema_use == EmaUse::preferred ? "its loader reads the average"
                                                         : "nothing says which its loader reads",
                    format_bytes(bytes)));
  }
}

void lay_ema_over_weights(Rewrite& draft, const Inventory& inventory) {
  if (const auto ambiguity = ema_ambiguity(inventory, true))
    throw Error(*ambiguity, Hint{"remove the one that is not meant with `ckpt edit --drop`"});
  std::set<std::string_view> done;
  for (const Ema& ema : inventory.emas) {
    const Section& section = inventory.layout.sections[ema.section];
    if (!done.insert(ema.networks.front()).second) continue;
    if (section.ema_use != EmaUse::swapped) {
      lay_over(draft, inventory, ema);
      continue;
    }
    draft.notes.push_back(
        fmt::format("The weights in {} were the EMA values already: {} holds the live ones.",
                    ema.networks.front(), section.name));
  }
}

}  // namespace ckpt
