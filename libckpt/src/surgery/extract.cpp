#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ckpt/text.h"
#include "layout/folder_inventory.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "rewrite/folder_files.h"
#include "support/spelling.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/master_weights.h"

namespace ckpt {
namespace {

/// The main weights that a glob matches. If there are none, it is after something else.
std::vector<std::size_t> tensors_matching(const std::string& glob, const Source& source,
                                          const Inventory& inventory) {
  for (const bool is_literal : {true, false}) {
    std::vector<std::size_t> weights;
    std::vector<std::size_t> others;
    for (std::size_t name = 0; name < inventory.tensors.size(); ++name) {
      const NamedTensor& named = inventory.tensors[name];
      const auto matches = [&](const std::string& text) {
        return is_literal ? is_spelling_of(glob, text) : matches_glob(glob, text);
      };
      if (matches(named.path) || (named.is_weight() && matches(named.name)))
        (named.is_weight() && !file_at(source, named.path) ? weights : others).push_back(name);
    }
    if (!weights.empty()) return weights;
    if (!others.empty()) return others;
  }
  throw Error(fmt::format("--extract {} matches no tensor", shell_quote(glob)),
              Hint{"`ckpt inspect --tensors` lists them"});
}

/// A result that comes from another file of weights is no part of the folder's model.
void leave_folder(Rewrite& draft, const std::string& format) {
  drop_files(draft, "files", [](const FolderFile&) { return true; });
  Source& source = draft.checkpoint.source;
  source.folder.clear();
  source.metadata = {};
  source.format = format;
}

}  // namespace

void extract(Rewrite& draft, const std::vector<std::string>& globs, Progress& progress) {
  const Source& source = draft.checkpoint.source;
  const Inventory inventory = take_whole_inventory(draft.checkpoint);
  const std::vector<NamedTensor>& tensors = inventory.tensors;
  std::set<std::size_t> matched;
  for (const std::string& glob : globs) {
    for (const std::size_t name : tensors_matching(glob, source, inventory)) matched.insert(name);
  }

  // By the tensor whose name it gets. A master copy or an average gets its weight's.
  std::map<std::size_t, Value> chosen;
  std::set<std::size_t> placed;
  for (const Ema& ema : inventory.emas) {
    for (const auto& [average, live] : ema.twins) {
      if (!matched.contains(average) || chosen.contains(live)) continue;
      chosen[live] = tensors[average].value;
      placed.insert(average);
    }
  }
  std::size_t from_masters = 0;
  for (const auto& [name, master] : find_master_weights(draft.checkpoint, inventory, progress)) {
    if (!matched.contains(name) && !matched.contains(master.state)) continue;
    from_masters += chosen.emplace(name, master.values).second ? 1 : 0;
    placed.insert(master.state);
  }
  const FolderFile* other_weights = nullptr;
  for (const std::size_t name : matched) {
    if (placed.contains(name)) continue;
    const FolderFile* file = file_at(source, tensors[name].path);
    if (file && tensors[name].is_weight()) other_weights = file;
    // Another file's records are still the input's.
    chosen.emplace(name, file ? Value(tensors[name].record()) : tensors[name].value);
  }

  Dict state;
  std::set<std::string> names;
  for (const auto& [index, value] : chosen) {
    const NamedTensor& named = tensors[index];
    std::string name = named.is_weight() ? named.name : replace_all(named.path, "/", ".");
    // Master weights that are a state dict beside the model's pass for a network of their own.
    const Section& home = inventory.layout.sections[named.section];
    if (named.is_weight() && is_master_copy(home.path) &&
        tensors[chosen.begin()->first].section == named.section &&
        tensors[chosen.rbegin()->first].section == named.section)
      name.erase(0, home.name_prefix.size());
    if (!names.insert(name).second)
      throw Error("two of the tensors would be named " + name, Hint{"extract them one at a time"});
    state.entries.emplace_back(name, value);
  }
  draft.notes.push_back(
      fmt::format("It is now a bare state dict of {}.", format_count(chosen.size(), "tensor")));
  if (from_masters > 0)
    draft.notes.push_back(fmt::format("Took {} from the optimizer's fp32 master copies.",
                                      format_count(from_masters, "weight")));
  const Value state_dict = make_ordered_dict(std::move(state));
  // Modules read their version from the state dict's `_metadata`.
  const Section* section = inventory.layout.first(Role::weights);
  if (const Value old = section ? draft.checkpoint.root.at(section->path) : Value();
      old.object() && is_mapping(old))
    state_dict.object()->state = old.object()->state;
  draft.checkpoint.root = state_dict;
  if (other_weights || (is_model_tree(source) && !main_file(source)))
    leave_folder(draft, other_weights ? std::string(other_weights->checkpoint->source.format) : "");
}

}  // namespace ckpt
