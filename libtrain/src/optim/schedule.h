#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ckpt/value.h"
#include "options/options.h"

namespace ckpt::train {

/// The learning rate over the course of a run.
class Schedule {
 public:
  virtual ~Schedule() = default;

  /// The rate of the update that follows `updates` finished ones.
  virtual double rate(std::int64_t updates, std::int64_t epoch) const = 0;
  /// Takes the validation score at the end of an epoch.
  virtual void observe(double /*score*/, std::int64_t /*updates*/) {}

  /// fairseq's `lr_scheduler_state`.
  virtual Dict state() const { return {{"best", Value()}}; }
  /// `rate` is the one that the optimizer's state holds.
  virtual void restore(const Value& /*state*/, double /*rate*/) {}
};

/// What a schedule needs of the other options.
struct ScheduleContext {
  /// --lr: one rate, or one for each epoch.
  std::vector<double> rates;
  std::int64_t max_update = 0;
  bool maximizes_score = false;
};

using ScheduleFactory = std::function<std::unique_ptr<Schedule>(const ScheduleContext&)>;

/// Reads --lr-scheduler and its options.
ScheduleFactory configure_schedule(Options& options);

}  // namespace ckpt::train
