#pragma once

#include <functional>
#include <optional>
#include <span>

#include "criteria/criterion.h"
#include "distributed/gradient_sum.h"
#include "optim/updater.h"
#include "training/batch_cutter.h"

namespace ckpt::train {

/// What ranks must agree on to stop at the same update.
struct RankStatus {
  /// Of training.
  double seconds = 0;
  /// Negative unless the host wants to stop.
  double signal = -1;
};

using StatusReader = std::function<RankStatus()>;

/// What is known of an update once its gradients are summed. It is the same on all ranks.
struct SummedGradients {
  Tally tally;
  /// Of the sum as it stands, before any averaging or loss scale is taken out.
  double norm = 0;
  /// What the ranks have divided it by.
  double divisor = 1;
  /// The largest values of several ranks. They travel with the sums, which spares a GPU a second wait.
  std::optional<RankStatus> status;
};

/// Runs the forward and backward passes of an update, and sums their gradients over all batches and ranks.
class GradientAccumulator {
 public:
  GradientAccumulator(Model& model, const Criterion& criterion, const OptimizerState& optimizer,
                      BatchCutter cutter, Group& group, std::int64_t bucket_bytes);

  /// It only reads the weights, and waits for the device once, at the end. If any rank runs out of memory,
  /// all start again, and that rank cuts its batches into smaller parts.
  SummedGradients operator()(std::span<const Batch> batches, std::int64_t seed,
                             const StatusReader& read_status);

 private:
  struct Sums;

  void add_batches(std::span<const Batch> batches, Sums& sums);
  void add_part(const Batch& part, bool is_last, Sums& sums);
  /// Nothing if a rank ran out of memory.
  std::optional<SummedGradients> sum_over_ranks(Sums& sums, const StatusReader& read_status);

  Model& model_;
  const Criterion& criterion_;
  const OptimizerState& optimizer_;
  BatchCutter cutter_;
  Group& group_;
  GradientSum gradient_sum_;
};

}  // namespace ckpt::train
