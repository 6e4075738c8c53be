#include "fit/supply.h"

#include <algorithm>

#include "diff/matching.h"
#include "fairseq/names.h"
#include "fit/reshape.h"
#include "model/graph.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/reparametrization.h"

namespace ckpt {
namespace {

Checkpoint state_dict_of(const Weights& weights) {
  Dict state;
  for (const NamedTensor* named : weights) state.entries.emplace_back(named->name, named->tensor());
  return {.root = make_ordered_dict(std::move(state))};
}

bool is_conv1d_weight(std::string_view name) {
  return name.ends_with(".weight") &&
         is_one_of(last_part(name.substr(0, name.rfind('.')), "."), {"c_attn", "q_attn", "c_proj", "c_fc"});
}

}  // namespace

Supply::Supply(const Checkpoint& source, const Weights& offered, const Weights& wanted,
               const FitOptions& options)
    : source_(source), offered_(offered), wanted_(wanted), pairs_(wanted.size()) {
  Rewrite renamed{state_dict_of(offered)};
  if (!options.renames.empty()) rename_weights(renamed, {.renames = options.renames});
  for (const auto& [key, value] : renamed.checkpoint.root.fields()->entries) {
    by_canonical_name_.emplace(canonical_name(*key.text()), names_.size());
    names_.emplace_back(*key.text());
  }
  for (std::size_t index = 0; index < names_.size() && framework_of(source).flags; ++index) {
    if (const auto today = upgrade_fairseq_weight(names_[index], offered[index]->tensor()); today.size() == 1)
      by_canonical_name_.emplace(today.front().first, index);
  }
  for (const NamedTensor* named : wanted) wanted_by_name_.emplace(named->name, named);

  const Checkpoint target = state_dict_of(wanted);
  Progress& unwatched = Progress::unwatched();
  for (const Match& match : match_names({renamed.checkpoint, true, false, unwatched},
                                        {target, true, false, unwatched}, unwatched)) {
    if (match.before && match.after) pair(*match.before, *match.after);
  }
}

void Supply::pair(std::size_t offered, std::size_t wanted) {
  pairs_[wanted] = offered;
  const std::string from = canonical_name(names_[offered]);
  const std::string to = canonical_name(wanted_[wanted]->name);
  if (from.size() > to.size() && from.ends_with(to)) source_prefix_ = from.substr(0, from.size() - to.size());
  if (to.size() > from.size() && to.ends_with(from)) target_prefix_ = to.substr(0, to.size() - from.size());
  // The square matrices go the way that the others show.
  const Shape& shape = offered_[offered]->tensor().shape;
  if (is_conv1d_weight(to) && shape.size() == 2 && shape[0] != shape[1] &&
      wanted_[wanted]->tensor().shape == Shape{shape[1], shape[0]})
    transposes_conv1d_ = true;
}

std::optional<Offer> Supply::find(const std::string& name) const {
  const std::string canonical = canonical_name(name);
  auto found = by_canonical_name_.find(canonical);
  if (found == by_canonical_name_.end() && canonical.starts_with(target_prefix_))
    found = by_canonical_name_.find(source_prefix_ + canonical.substr(target_prefix_.size()));
  if (found == by_canonical_name_.end()) return std::nullopt;
  return Offer{offered_[found->second]->tensor(), {found->second}};
}

std::optional<Offer> Supply::offer_for(std::size_t wanted) const {
  const NamedTensor& named = *wanted_[wanted];
  std::optional<Offer> offer =
      pairs_[wanted] ? Offer{offered_[*pairs_[wanted]]->tensor(), {*pairs_[wanted]}} : find(named.name);
  if (offer && transposes_conv1d_ && is_conv1d_weight(named.name) && offer->values.shape.size() == 2)
    return Offer{matrix_transposed(offer->values), offer->from, true};
  for (const auto way :
       {&Supply::fused, &Supply::part_of_fused, &Supply::stacked_experts, &Supply::one_expert,
        &Supply::from_other_framework, &Supply::folded, &Supply::restored_tie}) {
    if (!offer) offer = (this->*way)(named);
  }
  return offer;
}

std::optional<Offer> Supply::folded(const NamedTensor& wanted) const {
  const auto found = reparametrization_of(wanted.name, [&](const std::string& name) -> const Tensor* {
    const auto part = find(name);
    return part ? &offered_[part->from.front()]->tensor() : nullptr;
  });
  if (!found) return std::nullopt;
  Offer offer{found->folded()};
  for (const std::string& name : found->names) offer.from.push_back(find(name)->from.front());
  return offer;
}

/// A folder stores one name of its tied embeddings, and its loader restores the others.
std::optional<Offer> Supply::restored_tie(const NamedTensor& wanted) const {
  const auto tied_as = framework_of(source_).tied_as;
  const Value config = source_.source.metadata["config"];
  if (!tied_as || tied_as(config, wanted.name) == TiedAs::never) return std::nullopt;
  const auto stored =
      std::ranges::max_element(names_, {}, [&](const std::string& name) { return tied_as(config, name); });
  if (tied_as(config, *stored) == TiedAs::never) return std::nullopt;
  const auto index = static_cast<std::size_t>(stored - names_.begin());
  return Offer{offered_[index]->tensor(), {index}};
}

}  // namespace ckpt
