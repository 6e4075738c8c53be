#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "ckpt/text.h"
#include "model/paths.h"
#include "model/storages.h"
#include "settings/layer_names.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/layer_settings.h"

namespace ckpt {
namespace {

/// The shapes of one layer's tensors, by their names within it.
using LayerShapes = std::map<std::string, Shape>;
using Stacks = std::map<std::string, std::map<std::int64_t, LayerShapes>>;

/// T5 keeps one table for all its layers in the first.
bool belongs_to_stack(const LayerName& layer) { return contains(layer.rest, "relative_attention_bias"); }

Stacks find_stacks(const Inventory& inventory) {
  Stacks stacks;
  for (const NamedTensor& named : inventory.tensors) {
    const auto layer = layer_name(named.name);
    if (named.is_weight() && layer && !belongs_to_stack(*layer))
      stacks[layer->stack][layer->index][layer->rest] = named.shape();
  }
  // With gaps in its numbers, a list also has modules without weights, and is no stack of layers.
  std::erase_if(
      stacks, [](const auto& entry) { return entry.second.rbegin()->first != std::ssize(entry.second) - 1; });
  return stacks;
}

bool is_chosen_stack(const std::string& stack, const LayerChoice& choice, const Stacks& stacks) {
  if (!choice.stack.empty() && (stack == choice.stack || matches_glob(choice.stack, stack))) return true;
  const bool has_named =
      std::ranges::any_of(stacks, [](const auto& entry) { return names_layers(entry.first); });
  if (has_named ? !names_layers(stack) : stacks.at(stack).size() < 2) return false;
  return choice.stack.empty() || contains('.' + stack + '.', '.' + choice.stack + '.');
}

std::vector<StackChange> plan_stacks(const Stacks& stacks, const std::vector<LayerChoice>& choices) {
  std::map<std::string, const LayerChoice*> chosen;
  std::vector<std::string> names;
  for (const auto& [stack, layers] : stacks) names.push_back(stack);
  for (const LayerChoice& choice : choices) {
    if (choice.layers.empty()) throw Error("--keep-layers lists no layer");
    bool has_match = false;
    for (const std::string& stack : names) {
      if (!is_chosen_stack(stack, choice, stacks)) continue;
      has_match = true;
      // One that names its stack goes before one that is for all.
      const LayerChoice*& current = chosen[stack];
      if (current && current->stack.empty() == choice.stack.empty())
        throw Error("--keep-layers is given twice for " + stack);
      if (!current || current->stack.empty()) current = &choice;
    }
    if (!has_match) {
      throw Error(fmt::format("--keep-layers finds no stack of layers{}",
                              choice.stack.empty() ? "" : " named " + choice.stack),
                  Hint{names.empty() ? "" : "name one of " + list_some(names, 8) + ", as in NAME=0,2"});
    }
  }
  std::vector<StackChange> changes;
  for (const auto& [stack, layers] : stacks) {
    if (!chosen.contains(stack) && !names_layers(stack)) continue;
    StackChange& change = changes.emplace_back(
        StackChange{stack, std::ssize(layers), std::vector<std::int64_t>(layers.size())});
    std::iota(change.kept.begin(), change.kept.end(), 0);
    if (chosen.contains(stack)) change.kept = chosen[stack]->layers;
    for (const std::int64_t layer : change.kept) {
      if (layers.contains(layer)) continue;
      throw Error(
          fmt::format("--keep-layers names layer {}, but {} has only 0 to {}", layer, stack,
                      change.depth - 1),
          Hint{stacks.size() > 1 ? "give each stack its own, as in --keep-layers " + stack + "=0" : ""});
    }
  }
  return changes;
}

/// A loader builds each layer by its number, so a layer can only take the place of one like it.
void refuse_unlike_layers(const StackChange& change, const Stacks& stacks) {
  const auto& layers = stacks.at(change.stack);
  for (std::int64_t place = 0; const std::int64_t layer : change.kept) {
    if (layers.at(layer) != layers.at(std::min(place, change.depth - 1))) {
      throw Error(fmt::format("layer {} of {} has other tensors than layer {}, whose place it would take, so "
                              "the model would not load",
                              layer, change.stack, place),
                  Hint{"keep layers that are alike"});
    }
    ++place;
  }
}

/// PEFT finds an adapter's layers by their numbers in these fields, which may be regular expressions.
void refuse_numbered_adapter(const Source& source) {
  const auto file = std::ranges::find(source.folder, "adapter_config.json", &FolderFile::name);
  if (file == source.folder.end()) return;
  const auto names_number = [](const Value& name) {
    return name.integer() || name.sequence() ||
           std::ranges::any_of(split(name.text().value_or(""), ".\\()[]|,-"),
                               [](std::string_view part) { return parse_integer(part).has_value(); });
  };
  for (const char* field : {"alpha_pattern", "rank_pattern", "layers_to_transform", "layer_replication",
                            "target_modules", "target_parameters", "exclude_modules", "modules_to_save"}) {
    const Value value = file->json[field];
    if (value.dict()       ? std::ranges::any_of(value.dict()->entries, names_number, &Dict::Entry::first)
        : value.sequence() ? std::ranges::any_of(value.sequence()->items, names_number)
                           : names_number(value))
      throw Error(
          fmt::format("{} in adapter_config.json goes by the layers' numbers, which would change", field),
          Hint{"merge the adapter into its base first"});
  }
}

/// Where the tensors of one state dict go. Its keys may lack the front of their names, as an EMA's do.
class Renumbering {
 public:
  explicit Renumbering(const std::vector<StackChange>& changes) : changes_(changes) {}

  void add(const NamedTensor& named, const NamedTensor& live) {
    const auto layer = layer_name(live.name);
    const auto change =
        layer ? std::ranges::find(changes_, layer->stack, &StackChange::stack) : changes_.end();
    if (change == changes_.end() || belongs_to_stack(*layer)) return;
    const auto in_key = layer_name(split_path(named.path).back());
    if (!named.state_dict || !in_key || in_key->index != layer->index) {
      throw Error(named.path + " does not have its layer's number in a key of a state dict",
                  Hint{named.is_weight() ? "add --extract '*' to make one"
                                         : "apply or drop the EMA with `ckpt strip` first"});
    }
    lists_[{named.state_dict, in_key->stack}] = &*change;
  }

  /// `state` is a state dict, or its `_metadata`. Each stack's layers come in their new order.
  void apply(const Dict* owner, Dict& state) const {
    std::map<std::pair<std::string, std::int64_t>, std::vector<std::pair<std::string, Value>>> layers;
    const auto moving = [&](const Value& key) {
      const auto layer = layer_name(key_name(key));
      return layer && lists_.contains({owner, layer->stack}) && !belongs_to_stack(*layer) ? layer
                                                                                          : std::nullopt;
    };
    for (const auto& [key, value] : state.entries) {
      if (const auto layer = moving(key))
        layers[{layer->stack, layer->index}].emplace_back(layer->rest, value);
    }
    Dict result;
    std::set<std::string> written;
    for (const auto& [key, value] : state.entries) {
      const auto layer = moving(key);
      if (!layer) result.entries.emplace_back(key, value);
      if (!layer || !written.insert(layer->stack).second) continue;
      std::set<std::int64_t> used;
      for (std::size_t place = 0; const std::int64_t old : lists_.at({owner, layer->stack})->kept) {
        const bool is_repeat = !used.insert(old).second;
        for (const auto& [rest, held] : layers[{layer->stack, old}]) {
          result.entries.emplace_back(fmt::format("{}{}{}{}{}", layer->stack, layer->stack.empty() ? "" : ".",
                                                  place, rest.empty() ? "" : ".", rest),
                                      is_repeat && held.record() ? separate_copy(*held.record()) : held);
        }
        ++place;
      }
    }
    state = std::move(result);
  }

 private:
  static Value separate_copy(TensorRecord record) {
    const Tensor& old = record.tensor;
    record.tensor = make_tensor(old.dtype, old.shape, stored_as(values_of(old), old.byte_count()));
    return record;
  }

  const std::vector<StackChange>& changes_;
  std::map<std::pair<const Dict*, std::string>, const StackChange*> lists_;
};

}  // namespace

void keep_layers(Rewrite& draft, const std::vector<LayerChoice>& choices) {
  refuse_numbered_adapter(draft.checkpoint.source);
  const Inventory inventory = take_inventory(draft.checkpoint);
  const Stacks stacks = find_stacks(inventory);
  std::vector<StackChange> changes = plan_stacks(stacks, choices);
  Renumbering renumbering(changes);
  for (const NamedTensor& named : inventory.tensors) {
    if (named.is_weight()) renumbering.add(named, named);
  }
  for (const Ema& ema : inventory.emas) {
    for (const auto& [average, live] : ema.twins)
      renumbering.add(inventory.tensors[average], inventory.tensors[live]);
  }
  for (const Value& state : state_dicts_of(draft.checkpoint, inventory)) {
    renumbering.apply(state.fields(), *state.fields());
    if (Dict* metadata = state.object() ? state.object()->state["_metadata"].fields() : nullptr)
      renumbering.apply(state.fields(), *metadata);
  }
  for (const StackChange& change : changes) {
    if (std::ssize(change.kept) != change.depth || !std::ranges::is_sorted(change.kept))
      draft.notes.push_back(fmt::format("Of the {} of {}, kept {}.", format_count(change.depth, "layer"),
                                        change.stack, fmt::join(change.kept, ", ")));
  }
  follow_layers_in_settings(draft, changes);
  if (!draft.checkpoint.source.metadata["config"].dict()) return;
  for (const StackChange& change : changes) {
    if (!change.has_layer_types) refuse_unlike_layers(change, stacks);
  }
}

}  // namespace ckpt
