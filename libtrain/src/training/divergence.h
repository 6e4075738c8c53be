#pragma once

#include "data/batch.h"
#include "nn/parameters.h"
#include "optim/diverged.h"

namespace ckpt::train {

/// The update whose gradients were not finite.
struct FailedUpdate {
  std::int64_t number = 0;
  std::int64_t epoch = 0;
  /// How many batches of the epoch have been read, those of this update included.
  std::int64_t position = 0;
  /// This rank's.
  std::span<const Batch> batches;
  double loss = 0;
  /// Where the weights came from, if no update has changed them since.
  std::filesystem::path starting_weights;
};

/// Adds the update, the batch and the first bad tensor to the optimizer's error.
Error explain_divergence(const Diverged& error, const FailedUpdate& update, const ParameterStore& store);

}  // namespace ckpt::train
