#pragma once

#include "container/format.h"

namespace ckpt {

bool is_npy(const Candidate& candidate);
Checkpoint read_npy(const Candidate& candidate, const ReadOptions& options);

bool is_npz(const Candidate& candidate);
Checkpoint read_npz(const Candidate& candidate, const ReadOptions& options);
std::uint64_t write_npz(WriteJob& job);

}  // namespace ckpt
