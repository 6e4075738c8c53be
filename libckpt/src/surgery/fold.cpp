#include <fmt/format.h>

#include <array>
#include <map>
#include <set>
#include <unordered_map>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "model/paths.h"
#include "model/views.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/reparametrization.h"

namespace ckpt {
namespace {

class WeightFolder {
 public:
  WeightFolder(bool keeps_weight_norm, Progress& progress)
      : keeps_weight_norm_(keeps_weight_norm), progress_(progress) {}

  /// By kind.
  std::array<std::uint64_t, 3> counts{};
  std::set<std::string> kept_norms;

  /// Returns true if it has folded any. A part may itself be stored as parts, such as a pruned `weight_v`.
  bool fold_once(Dict& state) {
    std::unordered_map<std::string, const Tensor*> tensors;
    for (const auto& [key, value] : state.entries) tensors.emplace(key_name(key), value.tensor());
    const auto find = [&](const std::string& name) {
      return tensors.contains(name) ? tensors.at(name) : nullptr;
    };
    std::set<std::string> spent;
    for (auto& [key, value] : state.entries) {
      const std::string weight = weight_of_part(key_name(key));
      const auto found =
          weight.empty() || tensors.contains(weight) ? std::nullopt : reparametrization_of(weight, find);
      if (!found || found->names.front() != key.text()) continue;
      if (keeps_weight_norm_ && found->kind == Reparametrization::Kind::weight_norm) {
        kept_norms.insert(weight);
        continue;
      }
      key = weight;
      // The record stays, so the guard knows the weight.
      *value.tensor() = folded(*found);
      spent.insert(found->names.begin() + 1, found->names.end());
      ++counts.at(static_cast<std::size_t>(found->kind));
      progress_.advance(0);
    }
    std::erase_if(state.entries,
                  [&](const Dict::Entry& entry) { return spent.contains(key_name(entry.first)); });
    return !spent.empty();
  }

 private:
  /// The names of a module that is used twice stay tied.
  Tensor folded(const Reparametrization& found) {
    const std::pair key(ViewCopy(view_key(found.parts[0])), ViewCopy(view_key(found.parts[1])));
    if (!results_.contains(key)) results_.emplace(key, found.folded());
    return results_.at(key);
  }

  using ViewCopy = std::tuple<StoragePtr, std::int64_t, DType, Shape, Shape, bool, bool>;

  bool keeps_weight_norm_;
  Progress& progress_;
  std::map<std::pair<ViewCopy, ViewCopy>, Tensor> results_;
};

}  // namespace

void fold(Rewrite& draft, Progress& progress) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  // The classes of transformers that have weight norm apply it themselves, and need its parts.
  WeightFolder folder(draft.checkpoint.source.metadata["config"]["model_type"].text().has_value(), progress);
  const std::vector<Value> state_dicts = state_dicts_of(draft.checkpoint, inventory);
  std::vector<std::string> left;
  for (const Value& state : state_dicts) {
    while (folder.fold_once(*state.fields())) {
    }
    for (const auto& [key, value] : state.fields()->entries) {
      const std::string name = key_name(key);
      if (contains(name, "parametrizations.") && name.ends_with(".original")) left.push_back(name);
    }
  }
  std::vector<std::string> done;
  for (std::size_t kind = 0; const char* noun : {"pruning mask", "weight norm", "spectral norm"}) {
    if (const std::uint64_t count = folder.counts.at(kind++); count > 0)
      done.push_back(format_count(count, noun));
  }
  const std::string norms = list_some({folder.kept_norms.begin(), folder.kept_norms.end()});
  if (done.empty() && !norms.empty()) {
    throw Error("the class that config.json names needs the weight norm of " + norms +
                    ", and there is nothing else to fold",
                Hint{"to fold it for another loader, give ckpt the weights file alone"});
  }
  if (done.empty()) {
    throw Error("--fold finds no pruning mask, weight norm or spectral norm in a state dict",
                Hint{state_dicts.empty() ? "add --extract '*' to make one" : "leave it out"});
  }
  draft.notes.push_back(fmt::format("Folded {} into plain weights.", join(done, " and ")));
  if (!norms.empty())
    draft.notes.push_back(fmt::format("Kept the weight norm of {}, which its class needs.", norms));
  if (!left.empty())
    draft.warnings.push_back(coded(
        "not_folded", "these have a parametrization that their tensors do not show: " + list_some(left)));
}

}  // namespace ckpt
