#include <set>

#include "ckpt/surgery.h"
#include "rewrite/folder_files.h"
#include "rewrite/guard.h"
#include "rewrite/steps.h"
#include "surgery/edits.h"
#include "surgery/vocabulary.h"

namespace ckpt {
namespace {

bool renames(const EditOptions& options) {
  return !options.strip_prefixes.empty() || !options.renames.empty() || !options.add_prefix.empty();
}

bool changes_parameters(const EditOptions& options) { return options.fold || !options.keep_layers.empty(); }

void excuse_what_is_gone(const Rewrite& draft) {
  if (draft.guard) draft.guard->excuse(draft.checkpoint.root, Excuse::named_by_user);
}

}  // namespace

bool has_other_edits(const EditOptions& options) {
  return renames(options) || changes_parameters(options) || !options.extract.empty() ||
         !options.drop.empty() || !options.settings.empty();
}

std::vector<Value> state_dicts_of(const Checkpoint& checkpoint, const Inventory& inventory) {
  std::vector<Value> state_dicts;
  std::set<const Dict*> seen;
  for (const NamedTensor& named : inventory.tensors) {
    if (!named.state_dict || (!named.is_weight() && named.role != Role::ema) ||
        !seen.insert(named.state_dict).second)
      continue;
    const std::size_t slash = named.path.rfind('/');
    const Value owner = checkpoint.root.at(slash == std::string::npos ? "" : named.path.substr(0, slash));
    if (owner.fields()) state_dicts.push_back(owner);
  }
  return state_dicts;
}

Rewrite edit(Rewrite draft, const EditOptions& options, Progress& progress) {
  if (!has_other_edits(options) && options.new_dictionary.empty())
    throw Error("no edit was asked for; see `ckpt edit --help`");
  blaming(draft.checkpoint.source.path, [&] {
    Tally tally(draft, true);
    if (!options.extract.empty()) extract(draft, options.extract, progress);
    const bool has_dropped = drop(draft, options.drop);
    excuse_what_is_gone(draft);
    if (has_dropped || renames(options) || changes_parameters(options) || !options.extract.empty())
      drop_stale_copies(draft);
    tally.record("removed");
    // An optimizer's state is numbered by the old parameters.
    if (changes_parameters(options))
      strip(draft, take_inventory(draft.checkpoint), {.drop_optimizer = true}, tally);
    if (options.fold) fold(draft, progress);
    if (!options.keep_layers.empty()) keep_layers(draft, options.keep_layers);
    excuse_what_is_gone(draft);
    tally.record("removed");
    if (renames(options)) rename_weights(draft, options);
    for (const auto& [key, text] : options.settings) set_setting(draft, key, text);
    tally.finish();
    if (!options.new_dictionary.empty()) change_dictionary(draft, options, progress);
  });
  return draft;
}

Rewrite edit(const Checkpoint& checkpoint, const EditOptions& options, Progress& progress) {
  return edit(begin_rewrite(checkpoint), options, progress);
}

}  // namespace ckpt
