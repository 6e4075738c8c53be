#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "train/events.h"

namespace ckpt::train {

/// Sums over batches, from which metrics follow.
struct Tally {
  /// In nats.
  double loss = 0;
  double nll = 0;
  /// What the loss is averaged over: tokens or sentences.
  double sample_size = 0;
  double tokens = 0;
  double sentences = 0;
  /// What perplexity is averaged over. Zero if labels are predicted, which have none.
  double predicted_tokens = 0;
  /// The predictions that the loss covers, and how many were right if that was checked.
  double scored = 0;
  std::optional<double> correct;
  /// Updates, or in validation batches.
  double steps = 0;
  std::optional<double> gradient_norm;
  double seconds = 0;

  /// Those that come from batches, which ranks add up.
  std::vector<double*> batch_sums();
  Tally& operator+=(const Tally& other);
  /// Losses are in bits. They are left out if nothing was predicted, as when no token was masked.
  Metrics metrics() const;
};

}  // namespace ckpt::train
