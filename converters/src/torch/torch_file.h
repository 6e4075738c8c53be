#pragma once

#include "format.h"

namespace ckpt {

Checkpoint read_torch_file(const Candidate& candidate, const ReadOptions& options);
std::uint64_t write_torch_file(WriteJob& job);

}  // namespace ckpt
