#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "ckpt/text.h"
#include "flat_weights.h"
#include "json_values.h"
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
    const auto glob = std::ranges::find_if(options.prefer_names,
                                           [&](const std::string& each) { return matches_glob(each, name); });
    if (glob != options.prefer_names.end()) idle_globs.erase(*glob);
    return glob != options.prefer_names.end();
  };
  std::vector<Stored> stored;
  std::map<ViewKey, std::size_t> positions;
  std::vector<std::string> aliases;
  for (const auto& [name, tensor] : weights) {
    if (name == "__metadata__")
      throw Error("safetensors reserves the name __metadata__; rename that weight with `ckpt edit`");
    const auto [first, is_new] = positions.try_emplace(view_key(tensor), stored.size());
    if (is_new || options.copy_tied || (may_be_alias && !may_be_alias(name)) ||
        is_one_of(name, {"format", alias_list_key})) {
      stored.push_back({name, tensor});
      continue;
    }
    Stored& twin = stored[first->second];
    twin.aliases.push_back(name);
    if (!is_preferred(twin.name) && is_preferred(name)) std::swap(twin.name, twin.aliases.back());
    aliases.push_back(twin.aliases.back());
  }
  if (!aliases.empty()) {
    job.draft.warnings.push_back(fmt::format(
        "tied names are stored once, and these are aliases in the metadata: {}. ckpt restores them; "
        "for other readers, choose the stored name with --prefer-name, or use --copy-tied",
        list_some(aliases)));
  }
  for (const std::string& glob : idle_globs)
    job.draft.warnings.push_back("--prefer-name " + shell_quote(glob) +
                                 " matches no tied name, and has no effect");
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

std::vector<std::span<const Stored>> split_into_shards(std::span<const Stored> entries, WriteJob& job) {
  const std::uint64_t limit = job.options.max_shard_bytes.value_or(max_size);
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
    job.draft.warnings.push_back("a tensor cannot be split, so these pass --max-shard-size by themselves: " +
                                 list_some(oversized));
  return shards;
}

}  // namespace

FileSet plan_safetensors(WriteJob& job, const std::string& name, const AliasRule& may_be_alias) {
  const std::vector<FlatWeight> weights = flatten_weights(job.draft, "safetensors");
  const std::vector<Stored> stored = merge_tied_names(weights, may_be_alias, job);
  std::uint64_t total = 0;
  for (const Stored& entry : stored) total = checked_add(total, entry.tensor.byte_count());
  count_copies(job.draft, weights, total);

  const Dict metadata = metadata_to_write(job);
  const auto shards = split_into_shards(stored, job);
  if (shards.size() == 1) return {{plan_file(name, stored, metadata)}};

  const std::filesystem::path base = name;
  FileSet set;
  std::vector<std::pair<std::string, std::size_t>> homes;
  for (const std::span<const Stored> shard : shards) {
    for (const Stored& entry : shard) homes.emplace_back(entry.name, set.files.size());
    set.files.push_back(plan_file(fmt::format("{}-{:05}-of-{:05}{}", base.stem().string(),
                                              set.files.size() + 1, shards.size(), base.extension().string()),
                                  shard, metadata));
  }
  const std::string index_name = name + ".index.json";
  set.index_for = [index_name, total, homes = std::move(homes)](std::span<const std::string> shard_names) {
    Dict weight_map;
    for (const auto& [weight, shard] : homes) weight_map.entries.emplace_back(weight, shard_names[shard]);
    const Value index =
        Dict{{"metadata", Dict{{"total_size", total}}}, {"weight_map", std::move(weight_map)}};
    return PlannedFile{index_name, {make_storage(to_json(index, JsonStyle::indented))}};
  };
  job.draft.notes.push_back(fmt::format("The weights are in {}, which {} lists.",
                                        format_count(shards.size(), "shard"), index_name));
  return set;
}

std::uint64_t write_safetensors(WriteJob& job) {
  if (job.is_folder) return write_folder(plan_safetensors(job, "model.safetensors").all(), job);
  return write_files(plan_safetensors(job, job.path.filename().string()), job);
}

}  // namespace ckpt
