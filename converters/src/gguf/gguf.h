#pragma once

#include "container/format.h"

namespace ckpt {

bool is_gguf(const Candidate& candidate);
/// The first part of a split model stands for all of it. A later part is read by itself.
Checkpoint read_gguf(const Candidate& candidate, const ReadOptions& options);

/// True of what read_gguf() and to_gguf() give: a flat dict of tensors, with GGUF's keys as the metadata.
inline bool is_gguf_model(const Checkpoint& checkpoint) { return checkpoint.source.format == "gguf"; }

/// Writes one file. A Hugging Face folder is mapped first.
std::uint64_t write_gguf(WriteJob& job);

/// Writes a GGUF model as a folder that transformers loads.
std::uint64_t export_gguf_to_huggingface(WriteJob& job);

}  // namespace ckpt
