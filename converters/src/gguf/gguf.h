#pragma once

#include "container/format.h"

namespace ckpt {

bool is_gguf(const Candidate& candidate);
/// The first part of a split model stands for all of it. A later part is read by itself.
Checkpoint read_gguf(const Candidate& candidate, const ReadOptions& options);

}  // namespace ckpt
