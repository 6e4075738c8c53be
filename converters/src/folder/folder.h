#pragma once

// A folder is one checkpoint: its main weights are the root, and every other file has a role beside them.

#include "container/format.h"

namespace ckpt {

/// True where a loader of Hugging Face's, or of another known framework, would find a model.
bool is_model_folder(const Candidate& candidate);
/// True of any other folder with a file of tensors, or a model's folder, directly in it.
bool is_folder_of_tensors(const Candidate& candidate);
/// Its config.json, if any, becomes the metadata entry `config`.
Checkpoint read_model_folder(const Candidate& candidate, const ReadOptions& options);

/// For a sharded checkpoint that has been read: counts the rest of the files in its folder.
void add_other_files(Checkpoint& checkpoint, const Candidate& candidate);

/// Mirrors the input's tree, with its file names and its shards.
std::uint64_t write_model_folder(WriteJob& job);

/// Throws if a file that the model needs is a link out of its folder, or could not be read.
void refuse_broken_folder(const Source& source);

/// For an output that has only the main weights. Throws if the folder has other weights too.
void leave_other_files(Rewrite& draft, bool warns);

}  // namespace ckpt
