#pragma once

#include <optional>
#include <string>

#include "checkpoints/background_saver.h"
#include "train/train.h"
#include "training/data_watch.h"
#include "training/learner.h"
#include "training/validator.h"

namespace ckpt::train {

/// The loop over epochs and updates, which decides when to log, validate, save and stop.
class Trainer {
 public:
  /// `validator` is null if the run never validates.
  Trainer(const TrainingOptions& options, const Task& task, const DataWatch& watch, Learner& learner,
          Validator* validator, Log& log, Group& group, const RunState& state, std::int64_t seed)
      : options_(options),
        task_(task),
        watch_(watch),
        learner_(learner),
        validator_(validator),
        log_(log),
        group_(group),
        state_(state),
        seed_(seed),
        earlier_seconds_(state.seconds) {}

  TrainResult run(Host& host);

 private:
  void run_epoch();
  /// False if the update was skipped.
  bool update(BatchStream& batches);
  void start_progress(const BatchStream& batches);
  Metrics describe(const Tally& tally) const;
  void write_log(std::string kind, const Tally& tally);

  /// Validates, saves and stops as is due. True if it validated.
  bool take_stock(bool updated, bool ends_epoch);
  RankStatus own_status() const;
  /// Goes by its clock. If it says stop, returns its signal or 0.
  std::optional<int> adopt(const RankStatus& status);
  /// Adopts the largest values of all ranks.
  std::optional<int> agree_on_time_and_stop();
  void validate(SavePoint& point);
  void save(const SavePoint& point);
  std::optional<std::string> limit_reached(bool ends_epoch) const;

  const TrainingOptions& options_;
  const Task& task_;
  const DataWatch& watch_;
  Learner& learner_;
  Validator* validator_;
  Log& log_;
  Group& group_;
  BackgroundSaver saver_{options_.saving};
  RunState state_;
  std::int64_t seed_;
  double earlier_seconds_;
  Stopwatch stopwatch_;
  /// Since the last line of the log, and since the epoch began.
  Tally recent_;
  Tally epoch_;
  std::optional<std::string> stop_reason_;
  Host* host_ = nullptr;
  /// From the last update of several ranks.
  std::optional<RankStatus> agreed_status_;
  /// Once a host has stopped the run.
  std::optional<int> signal_;
};

}  // namespace ckpt::train
