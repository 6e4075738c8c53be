#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>

#include "criteria/criterion.h"
#include "nn/runtime.h"
#include "optim/schedule.h"
#include "optim/updater.h"
#include "training/batch_cutter.h"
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
};

/// Throws unless a run of these parts can take up the optimizer state of `resumption`. No tensor is read.
void check_resumable(const LearnerParts& parts, const Resumption& resumption);

/// A model with all that its training changes: weights, optimizer state, schedule and moving average.
class Learner {
 public:
  /// Allocates everything, and fills it from `resumption` or afresh.
  Learner(LearnerParts parts, const TrainingOptions& options, const Runtime& runtime,
          const Resumption* resumption);

  const Model& model() const { return *model_; }
  const Criterion& criterion() const { return *criterion_; }
  Schedule& schedule() { return *schedule_; }
  double rate(const RunState& state) const { return schedule_->rate(state.updates, state.epoch); }
  std::optional<double> loss_scale() const;

  /// Makes the update that follows `state` from these batches. Nothing if fp16 overflowed and it was skipped.
  std::optional<Tally> update(std::span<const Batch> batches, const RunState& state);

  /// A checkpoint in fairseq's layout. It refers to the live tensors, so write it before the next update.
  Value checkpoint(const RunState& state, std::optional<double> score) const;

 private:
  OptimizerState allocate(std::unique_ptr<Optimizer> optimizer, const Resumption* resumption);
  void restore_ema(const SavedRun& run) const;
  std::string optimizer_class_name() const;

  const TrainingOptions& options_;
  Runtime runtime_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Criterion> criterion_;
  std::unique_ptr<Schedule> schedule_;
  BatchCutter cutter_;
  OptimizerState optimizer_;
  at::Tensor ema_;
};

}  // namespace ckpt::train
