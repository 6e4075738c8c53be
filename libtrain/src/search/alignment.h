#pragma once

#include <span>

#include "models/model.h"
#include "search/generation.h"

namespace ckpt::train {

/// Decodes the hypotheses of each sample of `batch` again, and fills in the mean of the models' attention.
/// That spares the search from carrying it along for every beam.
void add_attention(std::span<const Model* const> models, const Batch& batch,
                   std::span<Generation> generations);

}  // namespace ckpt::train
