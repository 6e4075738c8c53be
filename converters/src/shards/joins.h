#pragma once

// One function for each way of saving. Each reads the ranks' files and returns the root that they make up.

#include "layout/shard_names.h"
#include "shards/ranks.h"

namespace ckpt {

/// fairseq's `--use-sharded-state`.
Value join_fairscale(RankFiles& files, const ShardSet& set);

/// What each rank gave to torch.save, with DTensors or ShardedTensors in it. What says nothing of how it was
/// split stays by_rank(), and that may be all of it.
Value join_rank_trees(RankFiles& files, const ShardSet& set);

/// The `mp_rank_*` subfolders.
Value join_megatron(RankFiles& files);

/// None for a lone file that is whole.
Value join_llama(RankFiles& files, const ShardSet& set);

/// What torch's HuggingFaceStorageWriter leaves with `save_distributed`. `whole` has its config, if any.
Value join_safetensors(const InputFolderPtr& folder, const ShardSet& set, Checkpoint& whole);

}  // namespace ckpt
