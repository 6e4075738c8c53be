#pragma once

#include <vector>

#include "data/dataset.h"
#include "search/beams.h"

namespace ckpt::train {

/// For each token of a hypothesis, its attention to each token of the source.
using Attention = std::vector<std::vector<float>>;

/// What came of one sample.
struct Generation {
  Sample sample;
  Phrases constraints;
  /// The --nbest best, best first. None if the sample was skipped.
  std::vector<Hypothesis> hypotheses;
  /// For each of those, under --print-alignment.
  std::vector<Attention> attention;
  /// Its share of its batch's.
  double seconds = 0;
};

}  // namespace ckpt::train
