#include <fmt/format.h>

#include <algorithm>

#include "analysis/optimizers.h"
#include "ckpt/warning.h"
#include "layout/ema_twins.h"
#include "model/paths.h"
#include "rewrite/folder_files.h"
#include "rewrite/guard.h"
#include "rewrite/steps.h"

namespace ckpt {
namespace {

void remove_section(const Value& root, const Section& section, Vacancy vacancy) {
  if (!section.key_prefix.empty()) {
    const Value state_dict = root.at(section.path);
    if (!state_dict.fields()) return;  // it lay inside a section that has just gone
    std::erase_if(state_dict.fields()->entries, [&](const Dict::Entry& entry) {
      return (key_name(entry.first) + '.').starts_with(section.key_prefix);
    });
    return;
  }
  const std::size_t slash = section.path.rfind('/');
  const Value parent = root.at(slash == std::string::npos ? "" : section.path.substr(0, slash));
  const Value doomed = root.at(section.path);
  if (Sequence* list = parent.sequence()) {
    // Its neighbours keep their positions.
    std::ranges::replace_if(
        list->items, [&](const Value& item) { return item.identity() == doomed.identity(); }, Value());
  } else if (parent.fields() && vacancy == Vacancy::no_key) {
    parent.fields()->erase(split_path(section.path).back());
  } else if (parent.fields()) {
    parent.fields()->set(split_path(section.path).back(), vacancy == Vacancy::none ? Value() : make_list());
  }
}

void strip_emas(Rewrite& draft, const Inventory& inventory, const RewriteOptions& options) {
  if (const auto ambiguity = ema_ambiguity(inventory, false); ambiguity && options.drop_any_ema)
    throw Error(*ambiguity, Hint{"to remove it all the same, name it with `ckpt edit --drop`"});
  if (options.use_ema) lay_ema_over_weights(draft, inventory);
  drop_sections(draft, inventory, [&](const Section& section) {
    if (section.role != Role::ema || !(options.drop_any_ema || (options.drop_ema && !section.is_model())))
      return false;
    if (section.ema_use == EmaUse::swapped) {
      draft.notes.push_back(fmt::format(
          "Dropped the live weights in {}. Its loader reads their average, which stays.", section.name));
    } else if (!options.use_ema && !options.drop_any_ema) {
      draft.warnings.push_back(coded(
          "ema_dropped",
          fmt::format("the EMA in {} was dropped, since its loader reads the live weights; --use-ema puts it "
                      "in their place, and --keep-ema keeps both",
                      section.name)));
    } else if (!options.use_ema) {
      draft.notes.push_back(fmt::format("Dropped the EMA in {}.", section.name));
    }
    return true;
  });
  if (options.drop_any_ema)
    std::erase_if(draft.ties, [](const Tie& tie) { return tie.saving.code == "ema"; });
}

}  // namespace

bool drop_sections(Rewrite& draft, const Inventory& inventory,
                   const std::function<bool(const Section&)>& is_chosen) {
  const Framework& framework = *inventory.layout.framework;
  bool has_dropped = false;
  for (const Section& section : inventory.layout.sections) {
    if (!is_chosen(section)) continue;
    if (std::ranges::none_of(inventory.tensors, &NamedTensor::is_weight)) {
      throw Error("it holds optimizer state and no weights, so stripping would leave nothing",
                  Hint{"open the model's own file, or add --keep-optimizer"});
    }
    remove_section(draft.checkpoint.root, section,
                   section.path == framework.optimizer ? framework.optimizer_vacancy : Vacancy::no_key);
    has_dropped = true;
    if (!section.key_prefix.empty()) {
      draft.warnings.push_back(
          coded("not_strict", "the state dict no longer has its " + section.key_prefix +
                                  "* keys, so a model that expects them must load it with strict=False"));
    }
  }
  if (has_dropped && draft.guard) draft.guard->excuse(draft.checkpoint.root, Excuse::not_the_model);
  return has_dropped;
}

bool drop_sections(Rewrite& draft, Role role) {
  return drop_sections(draft, take_inventory(draft.checkpoint),
                       [&](const Section& section) { return section.role == role; });
}

void strip(Rewrite& draft, const Inventory& inventory, const RewriteOptions& options, Tally& tally) {
  if (options.drop_optimizer) refuse_to_lose_the_model(draft.checkpoint, inventory);
  if (!inventory.emas.empty()) {
    strip_emas(draft, inventory, options);
    tally.record("ema");
  }
  if (!options.drop_optimizer) return;
  const bool dropped_section =
      drop_sections(draft, inventory, [](const Section& section) { return section.role == Role::optimizer; });
  if (dropped_section) tally.record("optimizer");
  if (!drop_optimizer_files(draft) && !dropped_section) return;
  const std::string_view outlook = inventory.layout.framework->without_optimizer;
  draft.notes.push_back("Exact resume is gone with the optimizer state." +
                        (outlook.empty() ? "" : ' ' + std::string(outlook)));
}

}  // namespace ckpt
