#pragma once

#include "container/format.h"

namespace ckpt {

/// A folder that torch.distributed.checkpoint wrote. Its shards are joined into whole tensors.
bool is_distributed_checkpoint(const Candidate& candidate);
Checkpoint read_distributed_checkpoint(const Candidate& candidate, const ReadOptions& options);

/// A DeepSpeed ZeRO checkpoint, or the run's folder above it. `module` holds the consolidated fp32 weights.
bool is_deepspeed_folder(const Candidate& candidate);
Checkpoint read_deepspeed_folder(const Candidate& candidate, const ReadOptions& options);

/// A source's metadata, if the ranks' folder has the config.json of their model.
Value config_beside(const InputFolder& folder);

}  // namespace ckpt
