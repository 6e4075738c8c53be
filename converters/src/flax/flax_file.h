#pragma once

#include "container/format.h"

namespace ckpt {

/// What flax.serialization writes: msgpack, with arrays as an extension type.
bool is_flax(const Candidate& candidate);
Checkpoint read_flax(const Candidate& candidate, const ReadOptions& options);

}  // namespace ckpt
