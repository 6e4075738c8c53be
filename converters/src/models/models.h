#pragma once

#include "ckpt/rewrite.h"

namespace ckpt {

// Each replaces the draft's checkpoint with the same model in the other layout, or throws with every reason
// why that layout cannot express it.

/// From fairseq. The result is a state dict, with config.json as the metadata entry `config`.
void map_to_huggingface(Rewrite& draft);
/// From such a state dict.
void map_to_fairseq(Rewrite& draft);

}  // namespace ckpt
