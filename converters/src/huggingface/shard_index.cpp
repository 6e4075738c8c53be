#include <fmt/format.h>

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "container/json_values.h"
#include "container/parts.h"
#include "huggingface/huggingface.h"
#include "layout/recognise.h"
#include "safetensors/safetensors.h"
#include "torch/containers.h"

namespace ckpt {
namespace {

/// Only these two formats, so that an index cannot lead to another index.
Checkpoint read_shard(const Candidate& shard, const ReadOptions& options) {
  if (!shard.file) throw Error(shard.path, "it is a folder where a shard should be");
  return blaming(shard.path, [&] {
    return is_safetensors(shard) ? read_safetensors(shard, options) : read_torch(shard.file, options);
  });
}

}  // namespace

bool is_shard_index(const Candidate& candidate) {
  const std::size_t start = candidate.head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return start != std::string::npos && candidate.head[start] == '{' && !is_safetensors(candidate);
}

Checkpoint read_shard_index(const Candidate& candidate, const ReadOptions& options) {
  const Value weight_map = read_json(*candidate.file)["weight_map"];
  if (!weight_map.dict())
    throw Error(
        "it is JSON with no weight_map, so no index of shards; open the weights file, or the model's folder");
  std::map<std::string, std::vector<std::string>> names_by_shard;
  for_each_member(weight_map, [&](const std::string& name, const Value& shard) {
    names_by_shard[part_name(shard.text().value_or(""))].push_back(name);
  });

  Checkpoint whole = checkpoint_of_parts(candidate.path, "safetensors-index");
  add_part(whole, *candidate.file);
  Dict tensors;
  Dict metadata;
  std::unordered_set<std::string> metadata_keys;
  std::unordered_map<std::string, const std::string*> homes;
  for (const auto& [path, names] : names_by_shard) {
    const Checkpoint shard = read_shard(candidate_in(candidate.folder, path), options);
    add_part(whole, shard);
    if (shard.source.format != "safetensors") whole.source.format = "torch-index";
    for_each_member(shard.source.metadata, [&](const std::string& key, const Value& value) {
      if (metadata_keys.insert(key).second) metadata.entries.emplace_back(key, value);
    });
    for_each_member(shard.root, [&, home = &path](const std::string& name, const Value& value) {
      if (const auto [first, is_new] = homes.emplace(name, home); !is_new) {
        throw Error(fmt::format("{} is in both {} and {}; the shards are not of one save", name,
                                *first->second, *home));
      }
      tensors.entries.emplace_back(name, value);
    });
    for (const std::string& name : names) {
      if (!homes.contains(name))
        throw Error(
            fmt::format("it puts {} in {}, which lacks it; the shards are not of one save", name, path));
    }
  }
  whole.root = make_ordered_dict(std::move(tensors));
  whole.source.metadata = std::move(metadata);
  return whole;
}

}  // namespace ckpt
