#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "layout/inventory.h"
#include "model/graph.h"
#include "model/omegaconf.h"
#include "model/paths.h"
#include "rewrite/folder_files.h"
#include "rewrite/guard.h"
#include "rewrite/tally.h"
#include "support/limits.h"
#include "support/strings.h"
#include "surgery/edits.h"

namespace ckpt {
namespace {

void extract(Rewrite& draft, const std::vector<std::string>& globs) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  std::unordered_set<std::string> used;
  Dict chosen;
  for (const NamedTensor& named : inventory.tensors) {
    if (!named.is_weight()) continue;
    bool is_chosen = false;
    for (const std::string& glob : globs) {
      if (!named.matches(glob)) continue;
      used.insert(glob);
      is_chosen = true;
    }
    if (is_chosen) chosen.entries.emplace_back(named.name, named.value);
  }
  for (const std::string& glob : globs) {
    if (!used.contains(glob))
      throw Error(fmt::format("--extract {} matches no weight; `ckpt inspect --tensors` lists them",
                              shell_quote(glob)));
  }
  draft.notes.push_back(
      fmt::format("It is now a bare state dict of {}.", format_count(chosen.entries.size(), "weight")));
  Value state_dict = make_ordered_dict(std::move(chosen));
  // Modules read their version from the state dict's `_metadata`.
  const Section* section = inventory.layout.first(Role::weights);
  if (const Value old = draft.checkpoint.root.at(section->path); old.object() && is_mapping(old))
    state_dict.object()->state = old.object()->state;
  draft.checkpoint.root = state_dict;
}

class Dropper {
 public:
  Dropper(const Inventory& inventory, const std::string& glob) : glob_(glob) {
    for (const NamedTensor& named : inventory.tensors) {
      // The EMA's copy goes with the weight.
      if ((named.is_weight() || named.role == Role::ema) && matches_glob(glob, named.name))
        named_paths_.insert(named.path);
    }
  }

  std::vector<std::string> dropped;
  std::vector<Value> values;

  void prune(const Value& parent, const std::string& parent_path, std::size_t depth = 0) {
    if (!is_container(parent) || !seen_.insert(parent.identity()).second) return;
    check_nesting(depth);
    const auto is_doomed = [&](const std::string& key, const Value& child) {
      const std::string path = join_path(parent_path, key);
      if (!named_paths_.contains(path) && !matches_glob(glob_, path)) {
        prune(child, path, depth + 1);
        return false;
      }
      dropped.push_back(path);
      values.push_back(child);
      return true;
    };
    if (Dict* fields = parent.fields()) {
      std::erase_if(fields->entries,
                    [&](const Dict::Entry& entry) { return is_doomed(key_name(entry.first), entry.second); });
    } else if (Sequence* list = parent.sequence()) {
      for (std::size_t index = 0; index < list->items.size(); ++index) {
        if (is_doomed(std::to_string(index), list->items[index])) list->items[index] = {};
      }
    }
  }

 private:
  const std::string& glob_;
  std::unordered_set<std::string> named_paths_;
  std::unordered_set<const void*> seen_;
};

/// What is reported as dropped must not stay in the file through another reference.
void forget(Rewrite& draft, const Dropper& dropper) {
  const auto still_there = [&] {
    std::unordered_set<const void*> reachable;
    for_each_container(draft.checkpoint.root,
                       [&](const Value& value) { reachable.insert(value.identity()); });
    std::vector<std::string> paths;
    for (std::size_t index = 0; index < dropper.values.size(); ++index) {
      if (!dropper.values[index].record() && reachable.contains(dropper.values[index].identity()))
        paths.push_back(dropper.dropped[index]);
    }
    return paths;
  };
  if (still_there().empty()) return;
  detach_from_hidden_parents(draft.checkpoint.root);
  if (const std::vector<std::string> paths = still_there(); !paths.empty()) {
    throw Error(
        fmt::format("what is under {} would stay in the file, since another key holds it too",
                    list_some(paths)),
        Hint{"drop that key as well; `ckpt config --all` and `ckpt inspect --tensors` list the paths"});
  }
}

/// Returns true if it has changed the main weights' file.
bool drop(Rewrite& draft, const std::string& glob, std::vector<Dropper>& droppers) {
  const std::vector<std::string> files = drop_files(draft, "files", [&](const FolderFile& file) {
    return matches_glob(glob, file.name) || matches_glob(glob + "/*", file.name);
  });
  if (!files.empty()) draft.notes.push_back(fmt::format("Dropped {}.", list_some(files)));
  const Inventory before = take_inventory(draft.checkpoint);
  Dropper& dropper = droppers.emplace_back(before, glob);
  dropper.prune(draft.checkpoint.root, "");
  if (dropper.dropped.empty() && !files.empty()) return false;
  if (dropper.dropped.empty())
    throw Error(fmt::format("--drop {} matches nothing; `ckpt inspect --tensors` lists the paths",
                            shell_quote(glob)));
  draft.notes.push_back(fmt::format("Dropped {}.", list_some(dropper.dropped)));

  const Inventory after = take_inventory(draft.checkpoint);
  const auto weights = [](const Inventory& inventory) {
    return std::ranges::count_if(inventory.tensors, &NamedTensor::is_weight);
  };
  if (weights(after) < weights(before) && after.layout.first(Role::optimizer)) {
    draft.warnings.push_back(coded(
        "cannot_resume",
        "the optimizer state still counts the dropped weights, so a run cannot resume from it; `ckpt strip` "
        "removes it"));
  }
  return true;
}

}  // namespace

Rewrite edit(Rewrite draft, const EditOptions& options, Progress& progress) {
  const bool renames =
      !options.strip_prefixes.empty() || !options.renames.empty() || !options.add_prefix.empty();
  const bool selects = !options.extract.empty() || !options.drop.empty();
  if (!renames && !selects && options.settings.empty() && options.new_dictionary.empty()) {
    throw Error("no edit was asked for; see `ckpt edit --help`");
  }
  blaming(draft.checkpoint.source.path, [&] {
    Tally tally(draft, true);
    if (!options.extract.empty()) extract(draft, options.extract);
    bool changes_model = renames || !options.extract.empty() || !options.new_dictionary.empty();
    std::vector<Dropper> droppers;
    for (const std::string& glob : options.drop) changes_model = drop(draft, glob, droppers) || changes_model;
    for (const Dropper& dropper : droppers) forget(draft, dropper);
    if (draft.guard) draft.guard->excuse(draft.checkpoint.root, Excuse::named_by_user);
    if (changes_model) drop_stale_copies(draft);
    tally.record("removed");
    if (renames) rename_weights(draft, options);
    for (const auto& [key, text] : options.settings) set_setting(draft, key, text);
    if (!options.new_dictionary.empty()) change_vocabulary(draft, options, progress);
    tally.record("reshaped");
    tally.finish();
  });
  return draft;
}

Rewrite edit(const Checkpoint& checkpoint, const EditOptions& options, Progress& progress) {
  return edit(begin_rewrite(checkpoint), options, progress);
}

}  // namespace ckpt
