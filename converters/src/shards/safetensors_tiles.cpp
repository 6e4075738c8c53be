// Each file's metadata gives the offsets of its tiles. Nothing gives a tensor's whole shape, or the number of
// ranks, so only a config can show that the last rank's file is absent.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ckpt/warning.h"
#include "container/parts.h"
#include "distributed/tiles.h"
#include "layout/recognise.h"
#include "safetensors/safetensors.h"
#include "settings/config_check.h"
#include "shards/joins.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Returns the last rank. A rank need not have a tensor for every one of the model's files.
std::int64_t require_ranks_and_files(const ShardSet& set) {
  std::set<std::int64_t> ranks;
  std::set<std::string> endings;
  for (const std::string& file : set.files) {
    const ShardName name = parse_shard_name(file).value_or(ShardName());
    ranks.insert(name.rank);
    endings.insert(name.after);
  }
  for (std::int64_t expected = 1; const std::int64_t rank : ranks) {
    if (rank > expected) refuse_absent({set.name.of_rank(expected)});
    expected = rank + 1;
  }
  const std::string of_all = set.name.after.substr(set.name.after.rfind("-of-"));
  const std::int64_t count = parse_integer(split(of_all, "-.")[2]).value_or(1);
  for (std::int64_t number = 1; number <= count; ++number) {
    const std::string ending = fmt::format("-model-{:05}{}", number, of_all);
    if (!endings.contains(ending)) refuse_absent({"shard-*" + ending});
  }
  return *ranks.rbegin();
}

Tensor join_to_their_extent(std::vector<Tile> tiles, const std::string& name) {
  Shape shape = tiles.front().values.shape;
  for (const Tile& tile : tiles) {
    if (tile.offsets.size() != shape.size() || tile.values.shape.size() != shape.size())
      throw Error("the ranks give " + name + " different shapes", Hint{"the shards are not of one save"});
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = std::max(
          shape[axis], static_cast<std::int64_t>(checked_add(tile.offsets[axis], tile.values.shape[axis])));
  }
  const DType dtype = tiles.front().values.dtype;
  return join_tiles(std::move(tiles), dtype, shape, name);
}

}  // namespace

Value join_safetensors(const InputFolderPtr& folder, const ShardSet& set, Checkpoint& whole) {
  const std::int64_t last = require_ranks_and_files(set);
  std::map<std::string, std::vector<Tile>> tiles;
  for (const std::string& file : set.files) {
    const Candidate shard = candidate_in(folder, file);
    blaming(shard.path, [&] {
      if (!is_safetensors(shard)) throw Error("it is no safetensors file");
      const Checkpoint part = read_safetensors(shard, {});
      add_part(whole, part);
      for (auto& [name, tile] : saved_tiles(part)) tiles[name].push_back(std::move(tile));
    });
  }
  Dict state;
  for (auto& [name, of_tensor] : tiles)
    state.entries.emplace_back(name, join_to_their_extent(std::move(of_tensor), name));
  whole.root = make_ordered_dict(std::move(state));

  const std::string next = set.name.of_rank(last + 1);
  for (const ConfigMismatch& mismatch : check_config(whole, take_inventory(whole))) {
    if (mismatch.field.ends_with("vocab_size") || mismatch.field.ends_with("hidden_size"))
      throw Truncated(mismatch.message, Hint{"the shard " + next + " may be absent"});
  }
  whole.source.warnings.push_back(coded(
      "ranks_unknown",
      fmt::format(
          "its files do not record how many ranks saved them; if there was a {}, the tensors are cut short",
          next)));
  return whole.root;
}

}  // namespace ckpt
