#pragma once

#include <string>

#include "checkpoints/saved_run.h"

namespace ckpt::train {

/// Renames what fairseq 0.9 and older called otherwise, and splits their fused attention projections.
void upgrade_transformer_weights(StoredWeights& weights);

/// True of a stack from before fairseq put a norm after the last pre-norm layer.
bool predates_final_norm(const StoredWeights& weights, const std::string& prefix, const std::string& side);

}  // namespace ckpt::train
