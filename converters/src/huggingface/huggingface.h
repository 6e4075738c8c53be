#pragma once

#include "container/format.h"

namespace ckpt {

/// The `*.index.json` of sharded safetensors or `pytorch_model.bin` files.
bool is_shard_index(const Candidate& candidate);
Checkpoint read_shard_index(const Candidate& candidate, const ReadOptions& options);

}  // namespace ckpt
