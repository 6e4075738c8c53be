#include "rewrite/ties.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/copies.h"
#include "ckpt/text.h"
#include "model/storages.h"
#include "rewrite/steps.h"

namespace ckpt {

void tie_copies(Rewrite& draft, const Inventory& inventory, const Ledger& ledger,
                const std::vector<WeightFacts>& facts, bool is_alone) {
  const bool ties_all = draft.wants_aliases || (is_alone && !inventory.layout.framework->tied_as);
  // By the first name of each copy: the weight to tie it to, and its place among the draft's ties.
  std::map<std::size_t, std::pair<std::size_t, std::size_t>> planned;
  for (const std::vector<std::size_t>& group : equal_weights(inventory, ledger, facts)) {
    const std::vector<std::size_t> names = ties_all ? group : tieable(draft.checkpoint, inventory, group);
    for (std::size_t index = 1; index < names.size(); ++index) {
      planned[names[index]] = {names.front(), draft.ties.size()};
      draft.ties.push_back({{}, {"duplicates", static_cast<std::int64_t>(ledger.names[names[index]].bytes)}});
    }
  }
  for (std::size_t name = 0; name < inventory.tensors.size() && !planned.empty(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    const auto found = planned.find(ledger.names[name].first);
    if (found == planned.end() || named.role == Role::optimizer) continue;
    named.tensor() = inventory.tensors[found->second.first].tensor();
    draft.ties[found->second.second].tensors.push_back(named.value);
  }
}

void untie(Rewrite& draft) {
  if (draft.wants_aliases) return;
  for (const auto& [tensors, saving] : std::exchange(draft.ties, {})) {
    if (tensors.empty()) continue;
    const Tensor& first = *tensors.front().tensor();
    const Tensor copy =
        make_tensor(first.dtype, first.shape, stored_as(values_of(first), first.byte_count()));
    for (const Value& tensor : tensors) *tensor.tensor() = copy;
    // The copy comes back in the dtype that the weights have now.
    draft.steps.push_back({saving.code, -saving.bytes});
    draft.steps.push_back({"dtype", saving.bytes - static_cast<std::int64_t>(copy.byte_count())});
  }
}

void report_ties(Rewrite& draft) {
  std::uint64_t names = 0;
  for (const Tie& tie : draft.ties) names += tie.saving.code == "duplicates" ? tie.tensors.size() : 0;
  if (names == 0) return;
  draft.notes.push_back(fmt::format("Tied {} to an equal one{}.", format_count(names, "weight"),
                                    draft.wants_aliases ? "" : "; its loader still finds every name"));
}

}  // namespace ckpt
