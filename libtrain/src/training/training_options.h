#pragma once

#include <algorithm>

#include "checkpoints/save_folder.h"
#include "ckpt/byte_count.h"
#include "distributed/rank_options.h"
#include "optim/ema.h"
#include "optim/loss_scaler.h"
#include "tasks/streaming.h"
#include "training/batch_options.h"
#include "training/resume.h"

namespace ckpt::train {

struct OptimizationOptions {
  OptionGroup in;
  std::vector<double> rates =
      in.reals("lr", "0.25", "the peak learning rate, or for `fixed` one per epoch", at_least(0));
  std::vector<std::int64_t> batch_counts = in.integers(
      "update-freq", "1", "batches summed into one update; a list gives one per epoch", dimension);
  double max_norm = in.real("clip-norm", 0, "clip gradients to this norm; 0 for never", at_least(0));
  std::int64_t max_epoch = in.integer("max-epoch", 0, "stop after this epoch; 0 for never", at_least(0));
  std::int64_t max_update = in.integer("max-update", 0, "stop after this update; 0 for never", at_least(0));
  double max_hours =
      in.real("stop-time-hours", 0, "stop after this much time in all; 0 for never", at_least(0));
  double min_rate =
      in.real("stop-min-lr|min-lr", -1, "stop when an epoch ends with the rate at or below this");
  std::int64_t patience =
      in.stored_in("checkpoint").integer("patience", -1, "stop after so many validations without gain");

  std::int64_t batches_per_update(std::int64_t epoch) const {
    return batch_counts[std::min(epoch, std::ssize(batch_counts)) - 1];
  }
};

struct EpochOptions {
  OptionGroup in;
  std::string subset = in.text("train-subset", "train", "the split to train on");
  std::int64_t curriculum = in.integer("curriculum", 0, "for so many epochs, batches come by rising length");
  bool never_validates = in.flag("disable-validation", "never validate");
  std::int64_t validation_epochs =
      in.integer("validate-interval", 1, "validate every so many epochs", at_least(1));
  std::int64_t validation_updates =
      in.integer("validate-interval-updates", 0, "also validate every so many updates");
  std::int64_t first_validation =
      in.integer("validate-after-updates", 0, "do not validate before this update");
};

inline std::optional<std::int64_t> declare_memory_budget(const OptionGroup& in) {
  const auto size = in.text("memory-budget", "cut batches into parts to stay within this, such as 11GB");
  if (!size) return std::nullopt;
  return parse_bytes("--memory-budget", *size);
}

/// The options that the training loop reads.
struct TrainingOptions {
  Options& options;
  SaveOptions saving;
  BatchOptions batching{{options, "dataset", "Batches"}};
  /// For each process, on its device.
  std::optional<std::int64_t> memory_budget = declare_memory_budget(batching.in.stored_in(""));
  EpochOptions epochs{{options, "dataset", "Epochs and validation"}};
  StreamingOptions streaming{epochs.in.stored_in("")};
  OptimizationOptions optimization{{options, "optimization", "Optimisation"}};
  LossScaleOptions loss_scale{{options, "common", "Precision and device"}};
  bool flattens_state =
      !loss_scale.in.flag("fp16-no-flatten-grads", "save optimizer state as fairseq does with this flag");
  RankOptions ranks{{options, "distributed_training", "Many processes"}};
  EmaOptions ema{{options, "ema", "Moving average"}};
  std::int64_t log_interval =
      OptionGroup(options, "common", "Logging")
          .integer("log-interval", 100, "updates for each line of the log", at_least(1));

  PassOptions training_pass(std::int64_t seed, std::int64_t epoch) const {
    return {batching.limits, seed, epoch, epoch > epochs.curriculum, true};
  }

  SplitRequest training_request(const RunState& state) const {
    return {.name = epochs.subset,
            .purpose = Purpose::training,
            .epoch = state.epoch,
            .first_epoch = state.first_epoch,
            .streams = state.streams};
  }
};

}  // namespace ckpt::train
