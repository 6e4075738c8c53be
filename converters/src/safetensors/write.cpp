#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "container/flat_weights.h"
#include "container/json_values.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "safetensors/safetensors.h"
#include "support/bytes.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Values to store, under one name and any number of aliases.
struct Stored {
  std::string name;
  Tensor tensor;
  std::vector<std::string> aliases;
};

std::vector<Stored> merge_tied_names(const std::vector<FlatWeight>& weights, const AliasRule& may_be_alias,
                                     WriteJob& job) {
  const SaveOptions& options = job.options;
  std::set<std::string> idle_globs(options.prefer_names.begin(), options.prefer_names.end());
  const auto is_preferred = [&](const std::string& name) {
    return std::ranges::any_of(options.prefer_names,
                               [&](const std::string& glob) { return matches_glob(glob, name); });
  };
  const auto must_be_stored = [&](const std::string& name) {
    return options.copy_tied || (may_be_alias && !may_be_alias(name)) ||
           is_one_of(name, {"format", alias_list_key});
  };
  // The name that stays is the first that must be stored, or else the first of all.
  std::map<ViewKey, std::size_t> leaders;
  for (const bool stored_only : {true, false}) {
    for (std::size_t index = 0; index < weights.size(); ++index) {
      if (!stored_only || (may_be_alias && must_be_stored(weights[index].name)))
        leaders.try_emplace(view_key(weights[index].tensor), index);
    }
  }
  std::vector<Stored> stored;
  std::vector<std::size_t> positions(weights.size());
  std::vector<std::pair<std::size_t, std::size_t>> followers;
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const auto& [name, tensor] = weights[index];
    if (name == "__metadata__")
      throw Error("safetensors reserves the name __metadata__", Hint{"rename that weight with `ckpt edit`"});
    const std::size_t leader = leaders.size() == weights.size() ? index : leaders.at(view_key(tensor));
    positions[index] = stored.size();
    if (leader == index || must_be_stored(name)) {
      stored.push_back({name, tensor});
    } else {
      followers.emplace_back(index, leader);
    }
  }
  std::vector<std::string> aliases;
  for (const auto& [index, leader] : followers) {
    Stored& twin = stored[positions[leader]];
    twin.aliases.push_back(weights[index].name);
    std::erase_if(idle_globs, [&](const std::string& glob) {
      return matches_glob(glob, twin.name) || matches_glob(glob, twin.aliases.back());
    });
    if (!may_be_alias && !is_preferred(twin.name) && is_preferred(twin.aliases.back()))
      std::swap(twin.name, twin.aliases.back());
    aliases.push_back(twin.aliases.back());
  }
  if (!aliases.empty() && !may_be_alias) {
    job.draft.warnings.push_back(coded(
        "aliases",
        fmt::format(
            "tied names are stored once, and these are aliases in the metadata: {}. ckpt restores them; "
            "for other readers, choose the stored name with --prefer-name, or use --copy-tied",
            list_some(aliases))));
  }
  if (may_be_alias && !options.prefer_names.empty()) {
    job.draft.warnings.push_back(
        coded("no_effect",
              "--prefer-name has no effect, since the model's loader decides which tied name is stored"));
  } else if (!idle_globs.empty()) {
    throw Error("--prefer-name " + shell_quote(*idle_globs.begin()) + " matches no tied name",
                Hint{"`ckpt inspect --tensors` lists the ties"});
  }
  return stored;
}

Value describe(const Stored& entry, std::uint64_t offset) {
  const Tensor& tensor = entry.tensor;
  const auto* known =
      std::ranges::find(safetensors_dtypes, tensor.dtype, [](const auto& pair) { return pair.second; });
  if (known == safetensors_dtypes.end()) {
    throw Error(fmt::format("{} is {}, which safetensors cannot hold; use torch or hdf5", entry.name,
                            name_of(tensor.dtype)));
  }
  Shape shape = tensor.shape;
  if (tensor.dtype == DType::float4_e2m1fn_x2) {
    if (shape.empty()) shape = Shape{1};
    shape.back() = static_cast<std::int64_t>(checked_multiply(shape.back(), 2));
  }
  return Dict{{"dtype", known->first},
              {"shape", make_list({shape.begin(), shape.end()})},
              {"data_offsets", make_list({offset, checked_add(offset, tensor.byte_count())})}};
}

PlannedFile plan_file(std::string name, std::span<const Stored> entries, Dict metadata) {
  std::vector<Value> aliases;
  for (const Stored& entry : entries) {
    for (const std::string& alias : entry.aliases)
      metadata.entries.emplace_back(aliases.emplace_back(alias), entry.name);
  }
  if (!aliases.empty())
    metadata.set(alias_list_key, to_json(make_list(std::move(aliases)), JsonStyle::compact));

  // The header keeps the state dict's order. The data puts wide dtypes first, which aligns every tensor.
  Dict header = {{"__metadata__", std::move(metadata)}};
  header.entries.resize(1 + entries.size());
  std::vector<std::size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t index) { return size_of(entries[index].tensor.dtype); });
  PlannedFile file{std::move(name), {nullptr}};
  std::uint64_t offset = 0;
  for (const std::size_t index : order) {
    header.entries[1 + index] = {entries[index].name, describe(entries[index], offset)};
    file.pieces.push_back(values_of(entries[index].tensor));
    offset += entries[index].tensor.byte_count();
  }
  std::string json = to_json(std::move(header), JsonStyle::compact);
  json.resize((json.size() + 7) / 8 * 8, ' ');
  if (json.size() > max_json_bytes)
    throw Error("the safetensors header would pass its limit of 100 MB; split it with --max-shard-size");
  std::string start;
  append(start, std::uint64_t{json.size()});
  file.pieces.front() = make_storage(start + json);
  return file;
}

/// safetensors' metadata is text under text. Whatever else the source had is reported as left out.
Dict metadata_to_write(WriteJob& job) {
  Dict metadata = {{"format", "pt"}};
  Dict rest;
  std::set<std::string> keys;
  for_each_member(job.draft.checkpoint.source.metadata, [&](const std::string& key, const Value& value) {
    if (!value.text() || valid_utf8(*value.text()) != *value.text()) {
      rest.entries.emplace_back(key, value);
    } else if (key == "format") {
      metadata.entries.front().second = value;
    } else if (keys.insert(key).second) {
      metadata.entries.emplace_back(key, value);
    }
  });
  job.draft.checkpoint.source.metadata = std::move(rest);
  warn_of_lost_metadata(job);
  return metadata;
}

struct Shard {
  std::string name;
  std::span<const Stored> entries;
};

/// Sorts the entries into the shards that they were in. None if an entry is new, or was in another format.
std::vector<Shard> old_shards(std::vector<Stored>& entries, const Value& old_index) {
  std::unordered_map<std::string, std::string_view> homes;
  for_each_member(old_index["weight_map"], [&](const std::string& name, const Value& shard) {
    if (shard.text().value_or("").ends_with(".safetensors")) homes.emplace(name, *shard.text());
  });
  if (!std::ranges::all_of(entries, [&](const Stored& entry) { return homes.contains(entry.name); }))
    return {};
  const auto home_of = [&](const Stored& entry) { return homes.at(entry.name); };
  std::ranges::stable_sort(entries, {}, home_of);
  std::vector<Shard> shards;
  for (auto first = entries.begin(); first != entries.end();) {
    const auto last = std::ranges::upper_bound(first, entries.end(), home_of(*first), {}, home_of);
    shards.push_back({std::string(home_of(*first)), {first, last}});
    first = last;
  }
  return shards;
}

/// The size that gives about as many shards as there were.
std::uint64_t size_like_old_shards(std::span<const Stored> entries, std::uint64_t total,
                                   const Value& old_index) {
  std::set<std::string_view> shards;
  for_each_member(old_index["weight_map"],
                  [&](const std::string&, const Value& shard) { shards.insert(shard.text().value_or("")); });
  std::uint64_t largest = 0;
  for (const Stored& entry : entries) largest = std::max(largest, entry.tensor.byte_count());
  return shards.empty() ? max_size : total / shards.size() + largest;
}

std::vector<std::span<const Stored>> split_into_shards(std::span<const Stored> entries, std::uint64_t limit,
                                                       WriteJob& job) {
  std::vector<std::span<const Stored>> shards;
  std::vector<std::string> oversized;
  while (!entries.empty() || shards.empty()) {
    std::size_t count = 0;
    for (std::uint64_t bytes = 0; count < entries.size(); ++count) {
      bytes = checked_add(bytes, entries[count].tensor.byte_count());
      if (bytes > limit && count > 0) break;
      if (bytes > limit) oversized.push_back(entries[count].name);
    }
    shards.push_back(entries.first(count));
    entries = entries.subspan(count);
  }
  if (!oversized.empty())
    job.draft.warnings.push_back(coded(
        "oversized_shard",
        "a tensor cannot be split, so these pass --max-shard-size by themselves: " + list_some(oversized)));
  return shards;
}

}  // namespace

PlannedFile plan_index(const std::string& name, Dict weight_map, std::uint64_t total_size,
                       const Value& old_index) {
  Dict metadata = old_index["metadata"].dict() ? *old_index["metadata"].dict() : Dict();
  metadata.set("total_size", total_size);
  const Value index = Dict{{"metadata", std::move(metadata)}, {"weight_map", std::move(weight_map)}};
  return {name, {make_storage(to_json(index, JsonStyle::indented))}};
}

FileSet plan_safetensors(WriteJob& job, const std::string& name, const AliasRule& may_be_alias,
                         const Value& old_index) {
  const std::vector<FlatWeight> weights = flatten_weights(job.draft, "safetensors");
  std::vector<Stored> stored = merge_tied_names(weights, may_be_alias, job);
  std::uint64_t total = 0;
  for (const Stored& entry : stored) total = checked_add(total, entry.tensor.byte_count());
  count_copies(job.draft, weights, total);

  const Dict metadata = metadata_to_write(job);
  const std::string index_name = name + ".index.json";
  const bool mirrors = old_index.dict() && !job.options.max_shard_bytes;
  std::vector<Shard> shards = mirrors ? old_shards(stored, old_index) : std::vector<Shard>();
  if (shards.empty()) {
    const auto parts = split_into_shards(
        stored, job.options.max_shard_bytes.value_or(size_like_old_shards(stored, total, old_index)), job);
    if (parts.size() == 1) return {{plan_file(name, stored, metadata)}};
    const std::filesystem::path base = name;
    for (const std::span<const Stored> part : parts) {
      shards.push_back({fmt::format("{}-{:05}-of-{:05}{}", base.stem().string(), shards.size() + 1,
                                    parts.size(), base.extension().string()),
                        part});
    }
    job.draft.notes.push_back(fmt::format("The weights are in {}, which {} lists.",
                                          format_count(shards.size(), "shard"), index_name));
  }

  FileSet set;
  std::vector<std::pair<std::string, std::size_t>> homes;
  for (const Shard& shard : shards) {
    for (const Stored& entry : shard.entries) homes.emplace_back(entry.name, set.files.size());
    set.files.push_back(plan_file(shard.name, shard.entries, metadata));
  }
  set.index_for = [=, homes = std::move(homes)](std::span<const std::string> shard_names) {
    Dict weight_map;
    for (const auto& [weight, shard] : homes) weight_map.entries.emplace_back(weight, shard_names[shard]);
    return plan_index(index_name, std::move(weight_map), total, old_index);
  };
  return set;
}

std::uint64_t write_safetensors(WriteJob& job) {
  if (job.is_folder) return write_folder(plan_safetensors(job, "model.safetensors").all(), job);
  return write_files(plan_safetensors(job, job.path.filename().string()), job);
}

}  // namespace ckpt
