#pragma once

#include "container/format.h"

namespace ckpt {

Checkpoint read_torch_file(const Candidate& candidate, const ReadOptions& options);
Checkpoint salvage_torch_file(const Candidate& candidate);
std::uint64_t write_torch_file(WriteJob& job);
/// The same, after mapping a Hugging Face model to fairseq's layout.
std::uint64_t write_fairseq_file(WriteJob& job);

}  // namespace ckpt
