#pragma once

#include <span>
#include <vector>

#include "models/model.h"
#include "search/beams.h"

namespace ckpt::train {

/// What a search needs beside its flags.
struct SearchContext {
  /// The most tokens of a hypothesis, with its </s>.
  std::int64_t max_positions = 0;
  /// With a sample's id, it decides what is drawn for that sample.
  std::int64_t seed = 1;
  /// Each sample's prefix is a text to go on with, as for a language model.
  bool has_prompts = false;
  /// For each sample, the phrases that its hypotheses must contain. Or empty.
  std::vector<Phrases> constraints;
  bool keeps_their_order = true;
};

/// Translates each sample of `batch` with the mean of the models' probabilities. Each gets at least one
/// hypothesis, best first, whatever else is in the batch.
std::vector<std::vector<Hypothesis>> search(std::span<const Model* const> models, const Batch& batch,
                                            const SearchOptions& options, const SearchContext& context);

}  // namespace ckpt::train
