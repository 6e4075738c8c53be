#pragma once

#include "format.h"

namespace ckpt {

/// The `*.index.json` of sharded safetensors or `pytorch_model.bin` files.
bool is_shard_index(const Candidate& candidate);
Checkpoint read_shard_index(const Candidate& candidate, const ReadOptions& options);

/// A folder of weights, whole or sharded. Its config.json, if any, becomes the metadata entry `config`.
bool is_model_folder(const Candidate& candidate);
Checkpoint read_model_folder(const Candidate& candidate, const ReadOptions& options);
std::uint64_t write_model_folder(WriteJob& job);

}  // namespace ckpt
