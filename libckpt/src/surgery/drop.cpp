#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "model/graph.h"
#include "model/omegaconf.h"
#include "rewrite/folder_files.h"
#include "support/limits.h"
#include "support/spelling.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/places.h"

namespace ckpt {
namespace {

class Dropper {
 public:
  /// With `is_literal`, its `*` and `[` stand for themselves.
  Dropper(const Inventory& inventory, const std::string& glob, bool is_literal)
      : glob_(glob), is_literal_(is_literal) {
    for (const NamedTensor& named : inventory.tensors) {
      // The EMA's copy goes with the weight.
      if ((named.is_weight() || named.role == Role::ema) && matches(named.name))
        named_paths_.insert(named.path);
    }
  }

  std::vector<std::string> dropped;
  std::vector<Value> values;

  void prune(const Value& parent, const std::string& parent_path, std::size_t depth = 0) {
    if (!may_hold_values(parent) || !seen_.insert(parent.identity()).second) return;
    check_nesting(depth);
    visit_slots(parent, [&](const std::string& name, const Value& child) {
      // A wildcard does not reach into what builds an object.
      const bool is_hidden = name.starts_with(parent.dict() ? "@keys/" : "@");
      if ((is_hidden && !contains(glob_, "@")) || (name == "_metadata" && !contains(glob_, name)))
        return false;
      const std::string path = parent_path.empty() ? name : parent_path + '/' + name;
      if (!named_paths_.contains(path) && !matches(path)) {
        prune(child, path, depth + 1);
        return false;
      }
      dropped.push_back(path);
      values.push_back(child);
      return true;
    });
  }

 private:
  bool matches(const std::string& text) const {
    return is_literal_ ? is_spelling_of(glob_, text) : matches_glob(glob_, text);
  }

  const std::string& glob_;
  bool is_literal_;
  std::unordered_set<std::string> named_paths_;
  std::unordered_set<const void*> seen_;
};

/// What is reported as dropped must not stay in the file through another reference.
void forget(const Value& root, const Dropper& dropper) {
  const auto still_there = [&] {
    std::unordered_set<const void*> reachable;
    for_each_container(root, [&](const Value& value) { reachable.insert(value.identity()); });
    std::vector<std::string> paths;
    for (std::size_t index = 0; index < dropper.values.size(); ++index) {
      Value value = dropper.values[index];
      const bool is_blanked = &held_in(value) != &value && held_in(value).is_none();
      if (!value.record() && !is_blanked && reachable.contains(value.identity()))
        paths.push_back(dropper.dropped[index]);
    }
    return paths;
  };
  if (still_there().empty()) return;
  detach_from_hidden_parents(root);
  if (const std::vector<std::string> paths = still_there(); !paths.empty()) {
    throw Error(
        fmt::format("what is under {} would stay in the file, since another key holds it too",
                    list_some(paths)),
        Hint{"drop that key as well; `ckpt config --all` and `ckpt inspect --tensors` list the paths"});
  }
}

void warn_of_stale_optimizer(Rewrite& draft, const Inventory& before) {
  const Inventory after = take_inventory(draft.checkpoint);
  const auto weights = [](const Inventory& inventory) {
    return std::ranges::count_if(inventory.tensors, &NamedTensor::is_weight);
  };
  if (weights(after) == weights(before) || !after.layout.first(Role::optimizer)) return;
  draft.warnings.push_back(coded("cannot_resume",
                                 "the optimizer state still counts the dropped weights, so a run cannot "
                                 "resume from it; `ckpt strip` removes it"));
}

}  // namespace

bool drop(Rewrite& draft, const std::vector<std::string>& globs) {
  if (globs.empty()) return false;
  const Inventory inventory = take_inventory(draft.checkpoint);
  std::vector<std::pair<EditPlace, Dropper>> done;
  for (const std::string& glob : globs) {
    const std::vector<std::string> files = drop_files(draft, "files", [&](const FolderFile& file) {
      return matches_glob(glob, file.name) || matches_glob(glob + "/*", file.name);
    });
    if (!files.empty()) draft.notes.push_back(fmt::format("Dropped {}.", list_some(files)));
    // A glob means the root, unless it starts with the path of another place.
    const std::vector<EditPlace> places =
        places_of(draft, [&](const FolderFile& file) { return glob.starts_with(file.name + '/'); });
    const auto named = std::ranges::find_if(places, [&](const EditPlace& each) { return each.holds(glob); });
    const EditPlace& place = named == places.end() ? places.front() : *named;
    bool has_dropped = false;
    for (const bool is_literal : {true, false}) {
      Dropper dropper(inventory, glob, is_literal);
      dropper.prune(place.root, place.path);
      if (dropper.dropped.empty()) continue;
      draft.notes.push_back(fmt::format("Dropped {}.", list_some(dropper.dropped)));
      keep_changes(draft, place);
      done.emplace_back(place, std::move(dropper));
      has_dropped = true;
      break;
    }
    if (!has_dropped && files.empty()) {
      throw Error(fmt::format("--drop {} matches nothing", shell_quote(glob)),
                  Hint{"`ckpt inspect --tensors` and `ckpt config --all` list the paths"});
    }
  }
  for (const auto& [place, dropper] : done)
    forget(place.is_file ? place.root : draft.checkpoint.root, dropper);
  warn_of_stale_optimizer(draft, inventory);
  return std::ranges::any_of(done, [](const auto& entry) { return entry.first.path.empty(); });
}

}  // namespace ckpt
