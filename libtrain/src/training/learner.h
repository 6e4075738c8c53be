#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>

#include "criteria/criterion.h"
#include "nn/runtime.h"
#include "optim/schedule.h"
#include "optim/updater.h"
#include "training/gradient_accumulator.h"
#include "training/resume.h"
#include "training/training_options.h"

namespace ckpt::train {

struct LearnerParts {
  /// Its parameters have no values yet.
  std::unique_ptr<Model> model;
  std::unique_ptr<Criterion> criterion;
  std::unique_ptr<Optimizer> optimizer;
  std::unique_ptr<Schedule> schedule;
  BatchCutter cutter = BatchCutter();
  /// The vocabularies, as checkpoints hold them.
  Value text;
};

/// Throws unless a run of these parts can take up the optimizer state of `resumption`. No tensor is read.
void check_resumable(const LearnerParts& parts, const Resumption& resumption);

/// A model with all that its training changes: weights, optimizer state, schedule and moving average.
class Learner {
 public:
  /// Allocates everything, and fills it from `resumption` or afresh.
  Learner(LearnerParts parts, const TrainingOptions& options, const Runtime& runtime, Group& group,
          const Resumption* resumption);

  const Model& model() const { return *model_; }
  const Criterion& criterion() const { return *criterion_; }
  Schedule& schedule() { return *schedule_; }
  double rate(const RunState& state) const { return schedule_->rate(state.updates, state.epoch); }
  std::optional<double> loss_scale() const;
  /// The file that the weights came from. Empty once an update has changed them.
  const std::filesystem::path& starting_weights() const { return starting_weights_; }

  /// The first half of the update that follows `state`. It changes nothing that a checkpoint holds.
  SummedGradients forward_backward(std::span<const Batch> batches, const RunState& state,
                                   const StatusReader& read_status);
  /// The second half. Nothing if fp16 overflowed and the update was skipped.
  std::optional<Tally> step(const SummedGradients& gradients, const RunState& state);

  /// Throws if the last update has left a weight that is not finite. All ranks come to the same verdict.
  void check_finite(const RunState& state) const;

  /// A checkpoint in fairseq's layout. All ranks must ask, and the first gets it. On the CPU it refers to
  /// the live tensors, so write it before the next step.
  Value checkpoint(const RunState& state, std::optional<double> score) const;

 private:
  OptimizerState allocate(std::unique_ptr<Optimizer> optimizer, const Resumption* resumption);
  bool is_sharded() const { return options_.ranks.shards_optimizer && group_.size() > 1; }
  OptimizerState gather_optimizer() const;
  void restore_ema(const SavedRun& run) const;
  std::string optimizer_class_name() const;

  const TrainingOptions& options_;
  Runtime runtime_;
  Group& group_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Criterion> criterion_;
  std::unique_ptr<Schedule> schedule_;
  Value text_;
  OptimizerState optimizer_;
  GradientAccumulator accumulator_;
  /// Only checkpoints use it, so only the first rank keeps it.
  at::Tensor ema_;
  std::filesystem::path starting_weights_;
};

}  // namespace ckpt::train
