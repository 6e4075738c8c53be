#pragma once

#include <span>
#include <vector>

#include "models/model.h"
#include "search/beams.h"

namespace ckpt::train {

/// Translates each sample of `batch` with the mean of the models' probabilities. Each gets at least one
/// hypothesis, best first, of at most `max_positions` tokens with its </s>.
std::vector<std::vector<Hypothesis>> search(std::span<const Model* const> models, const Batch& batch,
                                            const SearchOptions& options, std::int64_t max_positions);

}  // namespace ckpt::train
