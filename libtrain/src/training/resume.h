#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoints/save_folder.h"
#include "checkpoints/saved_run.h"
#include "data/batch_stream.h"

namespace ckpt::train {

/// How far a run has come.
struct RunState {
  std::int64_t updates = 0;
  std::int64_t epoch = 1;
  /// The place in this epoch, and whether this launch streams its data.
  Bookmark bookmark;
  bool streams = false;
  /// Where the run began, before any stop and resume.
  std::int64_t first_epoch = 1;
  double seconds = 0;
  /// That of checkpoint_best.pt.
  std::optional<double> best_saved_score;
  /// Of all validations, and how many have followed it.
  std::optional<double> best_score;
  std::int64_t stalled_validations = 0;
};

struct RestoreOptions {
  OptionGroup in;
  std::string file =
      in.text("restore-file", "checkpoint_last.pt", "resume from this file, or from --save-dir");
  std::optional<std::string> pretrained =
      in.text("finetune-from-model", "start from these weights, unless --save-dir has a run to resume");
  std::optional<std::string> once =
      in.text("continue-once", "resume from this, unless --save-dir has a run to resume");
  bool resets_optimizer = in.flag("reset-optimizer", "start the optimizer and the count of updates afresh");
  bool resets_schedule = in.flag("reset-lr-scheduler", "forget what the schedule has seen");
  bool resets_data = in.flag("reset-dataloader", "start from the first epoch");
  bool resets_meters = in.flag("reset-meters", "forget the best score and the time spent");
};

/// The checkpoint that a run starts from, and what it takes from there beside the weights.
struct Resumption {
  SavedRun run;
  bool takes_optimizer = false;
  bool takes_schedule = false;
  bool takes_ema = false;
  RunState state;
  /// It is the last checkpoint in --save-dir.
  bool is_own_run = false;

  /// The last entry of `optimizer_history`.
  Value history() const;
};

/// Nothing if the run starts from random weights. Only the default checkpoint_last.pt may be absent.
std::optional<Resumption> find_resumption(const RestoreOptions& restore, const SaveOptions& saving,
                                          const LoadOptions& loading);

/// fairseq's `extra_state`, with what only we keep under the key `ckpt`.
Dict export_run_state(const RunState& state, std::optional<double> score, std::int64_t ranks);

}  // namespace ckpt::train
