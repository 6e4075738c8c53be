#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "ckpt/surgery.h"
#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "model/graph.h"
#include "rewrite/compact.h"
#include "rewrite/steps.h"
#include "support/limits.h"

#include "support/strings.h"
#include "surgery/damage.h"
#include "torch/containers.h"

namespace ckpt {
namespace {

/// Removes the damaged tensors, and whatever Python could not build without them.
class Excision {
 public:
  explicit Excision(std::unordered_set<const Storage*> damaged) : damaged_(std::move(damaged)) {}

  bool is_broken(const Value& value, std::size_t depth = 0) {
    if (!is_container(value)) return false;
    if (const auto known = verdicts_.find(value.identity()); known != verdicts_.end())
      return known->second.second;
    check_nesting(depth);
    verdicts_[value.identity()] = {value, false};  // ends cycles
    const auto any_broken = [&](const std::vector<Value>& parts) {
      return std::ranges::any_of(parts, [&](const Value& part) { return is_broken(part, depth + 1); });
    };
    bool broken = false;
    if (const TensorRecord* record = value.record()) {
      broken = damaged_.contains(record->tensor.storage.get()) || is_broken(record->quantizer, depth + 1);
    } else if (const Object* object = value.object()) {
      broken = any_broken(object->arguments);
    } else if (const Sequence* tuple = value.sequence(); tuple && tuple->kind == Sequence::Kind::tuple) {
      broken = any_broken(tuple->items);
    }
    return verdicts_[value.identity()].second = broken;
  }

  /// An entry of a dict goes. An item of a list, or of the outermost tuple, becomes None and keeps the others
  /// in place.
  void apply(const Value& root) {
    for_each_container(root, [&](const Value& parent) {
      if (Dict* entries = parent.object() ? &parent.object()->entries : parent.dict()) {
        std::erase_if(entries->entries, [&](const Dict::Entry& entry) {
          return is_broken(entry.first) || is_broken(entry.second);
        });
      }
      for_each_child(parent, [&](Value& child) {
        if (is_broken(child)) child = {};
      });
    });
  }

 private:
  std::unordered_set<const Storage*> damaged_;
  // Each value is held, so that its address stays its own.
  std::unordered_map<const void*, std::pair<Value, bool>> verdicts_;
};

}  // namespace

Recovery recover(const std::filesystem::path& path, Progress& progress) {
  return recover(salvage_torch(open_file(path)), progress);
}

Recovery recover(Checkpoint damaged, Progress& progress) {
  const Source source = damaged.source;
  return blaming(source.path, [&] {
    Recovery recovery{{std::move(damaged)}};
    Rewrite& draft = recovery.rewrite;
    const Value root = draft.checkpoint.root;
    Excision excision(damaged_storages(root, progress));

    const Inventory inventory = take_inventory(draft.checkpoint);
    std::set<Role> hurt;
    std::vector<std::string> lost_weights;
    for (const NamedTensor& named : inventory.tensors) {
      if (!excision.is_broken(named.value)) continue;
      recovery.lost.push_back(named.path);
      hurt.insert(named.role);
      if (named.is_weight()) lost_weights.push_back(named.name);
    }
    if (!recovery.lost.empty() && recovery.lost.size() == inventory.tensors.size()) {
      throw Error("none of its tensors is whole, so there is nothing to recover");
    }

    if (hurt.contains(Role::optimizer) && std::ranges::none_of(inventory.tensors, &NamedTensor::is_weight)) {
      throw Error(fmt::format(
          "it holds only optimizer state, of which {} lost, and a part of that state cannot resume a run; "
          "resume from an earlier save, or from the weights with a fresh optimizer",
          format_count(recovery.lost.size(), "tensor") + (recovery.lost.size() == 1 ? " is" : " are")));
    }
    const std::uint64_t stored_before = data_size(root).stored;
    // Half of an optimizer's state, or of an EMA, would load and then train wrongly.
    for (const Role role : {Role::optimizer, Role::ema}) {
      if (hurt.contains(role) && drop_sections(draft, role)) {
        draft.warnings.push_back(
            coded("cannot_resume",
                  fmt::format("the {} state was incomplete and is dropped whole, so exact resume is gone",
                              name_of(role))));
      }
    }
    excision.apply(root);
    draft.steps.push_back({"removed", growth(data_size(root).stored, stored_before)});

    if (!lost_weights.empty()) {
      draft.warnings.push_back(coded(
          "incomplete", fmt::format("{} could not be saved, so the model is incomplete: {}",
                                    format_count(lost_weights.size(), "weight"), list_some(lost_weights))));
    }
    draft.notes.push_back(fmt::format("{} of its {} were whole{}.",
                                      format_count(inventory.tensors.size() - recovery.lost.size()),
                                      format_count(inventory.tensors.size(), "tensor"),
                                      lost_weights.empty() ? ", all the weights among them" : ""));
    if (source.warnings.empty() && recovery.lost.empty())
      draft.warnings.push_back(coded("no_effect", "the input was not damaged; this is a plain copy"));
    return recovery;
  });
}

}  // namespace ckpt
