#include "container/flat_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "analysis/ledger.h"
#include "analysis/optimizers.h"
#include "ckpt/warning.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "model/regions.h"
#include "model/views.h"
#include "rewrite/guard.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Which tensors a flat file holds: the model, and the arrays of which nothing shows that they are no part of
/// it.
std::vector<bool> choose_tensors(const Inventory& inventory) {
  std::vector<bool> chosen;
  for (const NamedTensor& named : inventory.tensors) {
    const Tensor& tensor = named.tensor();
    const bool may_matter = inventory.layout.sections[named.section].is_unidentified &&
                            !contains(named.path, "@") && is_floating(tensor.dtype) &&
                            tensor.element_count() > 1;
    // The mesh of a DTensor that is whole says nothing about its values.
    const bool is_state =
        named.form != Form::attribute && !(named.form == Form::scales && contains(named.path, "@args/"));
    chosen.push_back(is_state && (named.is_model || may_matter));
  }
  // After --use-ema, a section beside the weights only repeats them.
  for (const Ema& ema : inventory.emas) {
    const auto is_tied = [&](const Ema::Twins& twins) {
      return view_key(inventory.tensors[twins.average].tensor()) ==
             view_key(inventory.tensors[twins.live].tensor());
    };
    if (!inventory.layout.sections[ema.section].key_prefix.empty() ||
        !std::ranges::all_of(ema.twins, is_tied))
      continue;
    for (std::size_t name = 0; name < chosen.size(); ++name) {
      if (inventory.tensors[name].section == ema.section) chosen[name] = false;
    }
  }
  return chosen;
}

std::string flat_name(const Inventory& inventory, const NamedTensor& named) {
  if (named.path.empty()) return "tensor";
  if (named.is_weight()) return named.name;
  const std::string& prefix = inventory.layout.sections[named.section].name_prefix;
  return named.name.empty() ? prefix.substr(0, prefix.size() - 1) : prefix + named.name;
}

void refuse_what_has_no_place(const NamedTensor& named, std::string_view format) {
  const Hint other_format{"use torch or hdf5"};
  if (named.form == Form::shard) {
    throw Error(
        fmt::format("it is one rank's file: {} is a shard of a {}, and {} would pass it off as the whole",
                    named.name, named.logical->scheme, format),
        Hint{"name the folder that has every rank's file"});
  }
  if (is_quantized(named.tensor().dtype) || !named.record().encoding.empty()) {
    throw Error(fmt::format("{} is {}, which {} cannot hold", named.path, named.dtype_name(), format),
                Hint{named.record().encoding.empty() ? "leave it out with `ckpt edit --drop`"
                                                     : "decode it with `ckpt cast --dequantize`"});
  }
  if (named.form == Form::sparse)
    throw Error(fmt::format("{} is part of a sparse tensor, which {} cannot hold", named.path, format),
                other_format);
  if (named.form == Form::codes && contains(named.path, "@args/"))
    throw Error(fmt::format("{} is a {}, which {} cannot hold", named.name, named.logical->scheme, format),
                other_format);
  const bool is_in_object = !named.state_dict && (named.path.starts_with('@') || contains(named.path, "/@"));
  if (is_in_object && named.form != Form::wrapped)
    throw Error(fmt::format("{} lies inside a Python object, which {} cannot hold", named.path, format),
                other_format);
}

/// What is not written: the keys at the top, and those of a state dict that are no tensors.
std::vector<std::string> keys_left_out(const Value& root, const Inventory& inventory,
                                       const std::vector<bool>& chosen, std::string_view format) {
  if (is_module(root)) return {"the module's classes and attributes"};
  std::set<std::string, std::less<>> kept;
  std::set<std::size_t> sections;
  for (std::size_t name = 0; name < chosen.size(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    if (!chosen[name]) continue;
    sections.insert(named.section);
    if (const std::size_t slash = named.path.find('/'); slash != std::string::npos)
      kept.insert(named.path.substr(0, slash));
  }
  std::vector<std::string> keys;
  for (std::size_t index = 0; index < inventory.layout.sections.size(); ++index) {
    const Section& section = inventory.layout.sections[index];
    if (!sections.contains(index) && kept.contains(section.path.substr(0, section.path.find('/'))))
      keys.push_back(section.name);
    if (section.role != Role::weights || is_module(root.at(section.path))) continue;
    for_each_member(root.at(section.path), [&](const std::string& key, const Value& value) {
      if (is_tensor(value) || value.is_none()) return;
      if (last_part(key, ".") == "_extra_state") {
        throw Error(
            fmt::format("{} is a module's extra state and no tensor, so {} cannot hold all of the state dict",
                        key, format),
            Hint{"use torch or hdf5, or leave it out with `ckpt edit --drop`"});
      }
      if (!section.path.empty() && !holds_tensors(value)) keys.push_back(join_path(section.path, key));
    });
  }
  std::set<const void*> at_the_top;
  for (std::size_t name = 0; name < chosen.size(); ++name) {
    if (!chosen[name] && !contains(inventory.tensors[name].path, "/"))
      at_the_top.insert(inventory.tensors[name].value.identity());
  }
  for_each_member(root, [&](const std::string& key, const Value& value) {
    const bool is_empty = value.is_none() || (value.dict() && value.dict()->entries.empty());
    const bool is_written =
        value.record() ? !at_the_top.contains(value.identity()) : kept.contains(join_path("", key));
    if (!is_empty && !is_written) keys.push_back(key);
  });
  return keys;
}

void count_what_is_left_out(Rewrite& draft, const Inventory& inventory, const std::vector<bool>& chosen) {
  const Ledger ledger = draw_up_ledger(inventory, 0);
  std::array<std::int64_t, 4> bytes{};
  for (std::size_t name = 0; name < ledger.names.size(); ++name) {
    if (!chosen[name])
      bytes.at(static_cast<std::size_t>(inventory.tensors[name].role)) +=
          static_cast<std::int64_t>(ledger.names[name].bytes);
  }
  const auto of = [&](Role role) { return bytes.at(static_cast<std::size_t>(role)); };
  draft.steps.insert(draft.steps.end(), {{"unreachable", static_cast<std::int64_t>(ledger.unreachable())},
                                         {"optimizer", of(Role::optimizer)},
                                         {"ema", of(Role::ema)},
                                         {"removed", of(Role::other) + of(Role::weights)}});
}

void guard_what_is_left_out(const Checkpoint& checkpoint, const Inventory& inventory,
                            const std::vector<bool>& chosen) {
  if (std::ranges::count(chosen, false) == 0) return;
  const Value written = make_list();
  for (std::size_t name = 0; name < chosen.size(); ++name) {
    if (chosen[name]) written.sequence()->items.push_back(inventory.tensors[name].value);
  }
  Guard guard(checkpoint, checkpoint.root);
  guard.excuse(written, Excuse::not_the_model);
  guard.check(written);
}

}  // namespace

std::vector<FlatWeight> flatten_weights(Rewrite& draft, std::string_view format) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  if (inventory.layout.first(Role::optimizer)) refuse_to_lose_the_model(draft.checkpoint, inventory);
  const std::vector<bool> chosen = choose_tensors(inventory);
  std::vector<FlatWeight> weights;
  weights.reserve(chosen.size());
  std::unordered_map<std::string_view, const NamedTensor*> by_name;
  std::vector<std::string> extras;
  for (std::size_t name = 0; name < chosen.size(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    if (!chosen[name]) continue;
    refuse_what_has_no_place(named, format);
    const FlatWeight& weight = weights.emplace_back(FlatWeight{flat_name(inventory, named), named.tensor()});
    if (const auto [first, is_new] = by_name.emplace(weight.name, &named); !is_new) {
      throw Error(
          fmt::format("{} and {} would both be named {}", first->second->path, named.path, weight.name),
          Hint{"rename one with `ckpt edit`"});
    }
    const Section& section = inventory.layout.sections[named.section];
    if (!section.name_prefix.empty() && section.key_prefix.empty() &&
        (extras.empty() || extras.back() != section.name))
      extras.push_back(section.name);
  }
  if (weights.empty() && !inventory.tensors.empty())
    throw Error(fmt::format("it holds no weights, and {} takes nothing else", format),
                Hint{"use torch or hdf5"});
  guard_what_is_left_out(draft.checkpoint, inventory, chosen);
  count_what_is_left_out(draft, inventory, chosen);
  if (!extras.empty()) {
    draft.warnings.push_back(coded(
        "several_networks",
        fmt::format("a loader may need any of {}, so each is stored with its key before its names; for one "
                    "network alone, use `ckpt edit --extract` and --strip-prefix",
                    list_some(extras))));
  }
  if (const auto lost = keys_left_out(draft.checkpoint.root, inventory, chosen, format); !lost.empty())
    draft.warnings.push_back(coded(
        "left_out", fmt::format("{} holds the weights only; left out: {}", format, list_some(lost, 12))));
  return weights;
}

void count_copies(Rewrite& draft, const std::vector<FlatWeight>& weights, std::uint64_t written) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(weights.size());
  for (const FlatWeight& weight : weights) tensors.push_back(&weight.tensor);
  std::uint64_t distinct = 0;
  for_each_region(tensors, [&](const Region& region) { distinct += region.reachable_bytes; });
  draft.steps.push_back({"duplicates", growth(written, distinct)});
}

void warn_of_lost_metadata(WriteJob& job) {
  std::vector<std::string> keys;
  for_each_member(job.draft.checkpoint.source.metadata,
                  [&](const std::string& key, const Value&) { keys.push_back(key); });
  if (!keys.empty())
    job.draft.warnings.push_back(
        coded("left_out", "this format has no place for the input's metadata; left out: " + list_some(keys)));
}

}  // namespace ckpt
