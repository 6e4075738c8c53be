// Each rank saved the same tree of dicts and lists, with its own shards at the leaves.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "distributed/replicas.h"
#include "layout/framework.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/paths.h"
#include "model/views.h"
#include "shards/dtensor.h"
#include "shards/joins.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool any_member(const Value& parent, const std::function<bool(const Value&)>& test) {
  bool found = false;
  if (is_mapping(parent) || parent.sequence())
    for_each_member(parent, [&](const std::string&, const Value& member) { found = found || test(member); });
  return found;
}

/// FSDP's flat moments are plain tensors, and nothing but their values tells them from a whole one's.
bool has_plain_moments(const Value& optimizer) {
  return any_member(optimizer["state"].fields() ? optimizer["state"] : optimizer, [](const Value& state) {
    return any_member(
        state, [](const Value& value) { return value.tensor() && value.tensor()->element_count() > 1; });
  });
}

bool counts_steps(std::string_view key) {
  const Framework any;
  return key == any.epoch || std::ranges::count(split(any.step, " "), key) > 0;
}

class TreeJoiner {
 public:
  explicit TreeJoiner(RankFiles& files) : files_(files) {}

  Value run() && {
    const Value root = join(files_.roots(), "", false, 0);
    if (!statistics_.empty())
      files_.warn("ranks_differ", "these buffers differ between the ranks, and are the first one's: " +
                                      list_some(statistics_));
    return root;
  }

 private:
  /// `is_state` is true beside shards and in a state dict, where a plain tensor must be the same on all
  /// ranks.
  Value join(const PerRank& parts, const std::string& path, bool is_state, std::size_t depth) {
    const Value& first = parts.front();
    if (is_distributed_tensor(first)) return join_distributed(parts, path);
    if (is_state && is_tensor(first)) return join_copies(parts, path);
    if (!holds_state(first, depth)) return join_other(parts, path);
    if (is_optimizer_state(first) && has_plain_moments(first) && parts.size() > 1) return by_rank(parts);
    if (const auto known = joined_.find(first.identity()); known != joined_.end()) return known->second;
    check_nesting(depth);
    const bool has_state = is_state_dict(first) || any_member(first, is_distributed_tensor);
    Value whole;
    if (const Sequence* list = first.sequence()) {
      whole = Sequence{list->kind};
      for_each_member(first, [&](const std::string& index, const Value&) {
        whole.sequence()->items.push_back(
            join(each_at(parts, index), join_path(path, index), has_state, depth + 1));
      });
    } else {
      Dict entries;
      for_each_key(parts, [&](const Value& key, const PerRank& values) {
        entries.entries.emplace_back(key, join(values, join_path(path, key_name(key)), has_state, depth + 1));
      });
      whole = first.dict() ? Value(std::move(entries)) : make_ordered_dict(std::move(entries));
      if (whole.object()) whole.object()->state = first.object()->state;
    }
    return joined_[first.identity()] = whole;
  }

  bool holds_state(const Value& value, std::size_t depth) {
    if (!is_mapping(value) && !value.sequence()) return is_distributed_tensor(value);
    check_nesting(depth);
    if (const auto [known, is_new] = holders_.try_emplace(value.identity(), false); !is_new)
      return known->second;
    const bool holds = is_state_dict(value) ||
                       any_member(value, [&](const Value& member) { return holds_state(member, depth + 1); });
    return holders_[value.identity()] = holds;
  }

  Value join_distributed(const PerRank& parts, const std::string& path) {
    if (path.ends_with("_flat_param"))
      throw Error("it is FSDP's local state dict, which does not name the parameters in " + path,
                  Hint{"load it into its model, and save a sharded or a full state dict"});
    const TiledTensor tiled = tiles_of(parts, path);
    std::vector<Tensor> pieces;
    for (const Tile& tile : tiled.tiles) {
      if (tile.values.element_count() > 0) pieces.push_back(tile.values);
    }
    return once(pieces, [&] { return join_tiles(tiled.tiles, tiled.dtype, tiled.shape, path); });
  }

  Value join_copies(const PerRank& parts, const std::string& path) {
    const std::vector<Tensor> copies = tensors_of(parts, path);
    // Each rank's batch norm sees its own batches.
    if (is_one_of(last_part(path, "./"), {"running_mean", "running_var"}) && !are_replicas(copies)) {
      statistics_.push_back(path);
      return parts.front();
    }
    return once(copies, [&] { return join_replicas(copies, path); });
  }

  static Value join_other(const PerRank& parts, const std::string& path) {
    const bool are_tensors = std::ranges::all_of(parts, [](const Value& part) { return part.tensor(); });
    const bool is_same = are_tensors ? are_replicas(tensors_of(parts, path))
                                     : std::ranges::none_of(parts, holds_tensors) && are_alike(parts);
    if (is_same) return parts.front();
    if (counts_steps(last_part(path, "/")))
      throw Error("the ranks differ in " + path, Hint{"the shards are not of one save"});
    return by_rank(parts);
  }

  /// Names that are tied on every rank are tied in the whole.
  Tensor once(const std::vector<Tensor>& pieces, const std::function<Tensor()>& make) {
    if (pieces.empty()) return make();
    std::vector<View> views;
    views.reserve(pieces.size());
    for (const Tensor& piece : pieces)
      views.emplace_back(piece.storage.get(), piece.offset, piece.dtype, piece.shape, piece.strides);
    const auto known = by_views_.find(views);
    return known != by_views_.end() ? known->second : by_views_.emplace(views, make()).first->second;
  }

  using View = std::tuple<const Storage*, std::int64_t, DType, Shape, Shape>;

  RankFiles& files_;
  std::unordered_map<const void*, bool> holders_;
  std::unordered_map<const void*, Value> joined_;
  std::map<std::vector<View>, Tensor> by_views_;
  std::vector<std::string> statistics_;
};

}  // namespace

Value join_rank_trees(RankFiles& files, const ShardSet& set) {
  for (const std::string& file : set.files) {
    if (!file.starts_with(set.name.before))
      throw Error("it has the shards of two saves, " + set.files.front() + " and " + file,
                  Hint{"move one of them away"});
  }
  files.read(set.name.world_size.value_or(0), [&](std::int64_t rank) { return set.name.of_rank(rank); });
  return TreeJoiner(files).run();
}

}  // namespace ckpt
