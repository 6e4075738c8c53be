#include "flat_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "analysis/ledger.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "model/regions.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The top-level keys that hold something other than weights.
std::vector<std::string> keys_left_out(const Value& root, const Inventory& inventory) {
  std::set<std::string, std::less<>> kept;
  std::set<std::string> partly_lost;
  for (const NamedTensor& named : inventory.tensors) {
    const std::string top = named.path.substr(0, named.path.find('/'));
    if (named.is_weight()) kept.insert(top);
  }
  for (const Section& section : inventory.layout.sections) {
    if (section.role != Role::weights && kept.contains(section.path.substr(0, section.path.find('/'))))
      partly_lost.insert(section.name);
  }
  std::vector<std::string> keys(partly_lost.begin(), partly_lost.end());
  if (is_module(root)) return {"the module's classes and attributes"};
  for_each_member(root, [&](const std::string& key, const Value& value) {
    const bool is_empty = value.is_none() || (value.dict() && value.dict()->entries.empty());
    if (!is_empty && !kept.contains(join_path("", key))) keys.push_back(key);
  });
  return keys;
}

void count_what_is_left_out(Rewrite& draft, const Inventory& inventory) {
  const Ledger ledger = draw_up_ledger(inventory, 0);
  std::array<std::int64_t, 4> bytes{};
  for (std::size_t name = 0; name < ledger.names.size(); ++name) {
    bytes.at(static_cast<std::size_t>(inventory.tensors[name].role)) +=
        static_cast<std::int64_t>(ledger.names[name].bytes);
  }
  const auto of = [&](Role role) { return bytes.at(static_cast<std::size_t>(role)); };
  draft.steps.insert(draft.steps.end(), {{"unreachable", static_cast<std::int64_t>(ledger.unreachable())},
                                         {"optimizer", of(Role::optimizer)},
                                         {"ema", of(Role::ema)},
                                         {"removed", of(Role::other)}});
}

}  // namespace

std::vector<FlatWeight> flatten_weights(Rewrite& draft, std::string_view format) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  std::vector<FlatWeight> weights;
  std::unordered_map<std::string_view, const NamedTensor*> by_name;
  for (const NamedTensor& named : inventory.tensors) {
    if (!named.is_weight()) continue;
    if (is_quantized(named.tensor().dtype) || !named.record().encoding.empty()) {
      throw Error(fmt::format("{} is {}, which {} cannot hold; leave it out with `ckpt edit --drop`",
                              named.path, named.dtype_name(), format));
    }
    if (!named.state_dict && named.name.ends_with("indices") &&
        draft.checkpoint.root.at(named.path).is_none()) {
      throw Error(fmt::format("{} is part of a sparse tensor, which {} cannot hold; use torch or hdf5",
                              named.path, format));
    }
    if (const auto [first, is_new] = by_name.emplace(named.name, &named); !is_new) {
      throw Error(fmt::format("{} and {} would both be named {}; rename one with `ckpt edit`",
                              first->second->path, named.path, named.name));
    }
    weights.push_back({named.path.empty() ? "tensor" : named.name, named.tensor()});
  }
  if (weights.empty() && !inventory.tensors.empty()) {
    throw Error(fmt::format("it holds no weights, and {} takes nothing else; use torch or hdf5", format));
  }
  count_what_is_left_out(draft, inventory);
  if (const auto lost = keys_left_out(draft.checkpoint.root, inventory); !lost.empty()) {
    draft.warnings.push_back(
        fmt::format("{} holds the weights only; left out: {}", format, list_some(lost, 12)));
  }
  return weights;
}

void count_copies(Rewrite& draft, const std::vector<FlatWeight>& weights, std::uint64_t written) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(weights.size());
  for (const FlatWeight& weight : weights) tensors.push_back(&weight.tensor);
  std::uint64_t distinct = 0;
  for (const Region& region : find_regions(tensors)) distinct += region.reachable_bytes;
  draft.steps.push_back({"duplicates", growth(written, distinct)});
}

void warn_of_lost_metadata(WriteJob& job) {
  std::vector<std::string> keys;
  for_each_member(job.draft.checkpoint.source.metadata,
                  [&](const std::string& key, const Value&) { keys.push_back(key); });
  if (!keys.empty())
    job.draft.warnings.push_back("this format has no place for the input's metadata; left out: " +
                                 list_some(keys));
}

}  // namespace ckpt
