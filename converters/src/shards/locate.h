#pragma once

#include "container/format.h"
#include "layout/shard_names.h"

namespace ckpt {

/// Where the shards of a candidate lie.
struct ShardPlace {
  InputFolderPtr folder;
  /// From the candidate to that folder, with a final slash unless it is empty.
  std::string prefix;
  /// Null for Megatron's subfolders.
  std::optional<ShardSet> model;
  /// The ranks' optimizer and other state, where those have files of their own.
  std::vector<ShardSet> beside;
};

/// Null unless it has the shards of exactly one model.
std::optional<ShardPlace> locate_shards(const Candidate& candidate);

}  // namespace ckpt
