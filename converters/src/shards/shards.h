#pragma once

// Checkpoints of which each rank saved a file of its own. Named together they are one model, whose tensors
// are joined as they are read. One file by itself stays that file.

#include <optional>

#include "container/format.h"

namespace ckpt {

/// A folder with the shards of one model, or with a pointer to such a folder.
bool is_shard_folder(const Candidate& candidate);
Checkpoint read_shard_folder(const Candidate& candidate, const ReadOptions& options);

/// For a path that no file has, such as `checkpoint_last.pt` beside `checkpoint_last-shard0.pt`: a folder of
/// those shards alone.
std::optional<Candidate> candidate_of_shards(const std::filesystem::path& path);

/// The subfolder that Megatron's or verl's `latest_checkpointed_iteration.txt` points to.
std::optional<std::string> tracked_save(const InputFolder& folder);

/// What names all the shards, if `path` is one of several.
std::optional<std::filesystem::path> set_around(const std::filesystem::path& path);

/// True of a checkpoint that was joined from the files of ranks.
bool is_joined(const Source& source);
/// The same, or of a folder whose weights are such files, each read by itself.
bool holds_shards(const Source& source);

/// Before a writer: reports the state that stays split, and shows the shards to it as one file of weights.
void prepare_joined(WriteJob& job, const Writer& writer);

}  // namespace ckpt
