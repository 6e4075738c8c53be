#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/save_folder_lock.h"
#include "ckpt/progress.h"
#include "ckpt/value.h"
#include "options/option_group.h"

namespace ckpt::train {

struct SaveOptions {
  OptionGroup in;
  std::filesystem::path folder = in.text("save-dir", "checkpoints", "where checkpoints go");
  std::int64_t epoch_interval = in.integer("save-interval", 1, "save every so many epochs", at_least(1));
  std::int64_t update_interval =
      in.integer("save-interval-updates", 0, "also validate and save every so many updates");
  std::int64_t kept_epochs = in.integer("keep-last-epochs", -1, "keep only so many of checkpointN.pt");
  std::int64_t kept_intervals =
      in.integer("keep-interval-updates", -1, "keep only so many of checkpoint_N_M.pt");
  std::int64_t milestone =
      in.integer("keep-interval-updates-pattern", -1, "but keep those at multiples of this");
  std::int64_t kept_best =
      in.integer("keep-best-checkpoints", -1, "keep so many of checkpoint.best_METRIC_X.pt");
  bool disabled = in.flag("no-save", "save nothing");
  bool omits_epochs = in.flag("no-epoch-checkpoints", "do not write checkpointN.pt");
  bool omits_last =
      in.flag("no-last-checkpoints", "write checkpoint_last.pt only when a signal stops the run");
  bool omits_optimizer =
      in.flag("no-save-optimizer-state", "smaller files, from which resuming is not exact");
  std::string metric =
      in.choice("best-checkpoint-metric", "loss", {"loss", "nll_loss", "ppl", "accuracy", "bleu"},
                "the validation score that counts");
  bool maximizes = declare_maximizing();

  bool is_better(double score, double than) const { return maximizes ? score > than : score < than; }
  std::filesystem::path last_path() const { return folder / "checkpoint_last.pt"; }
  std::filesystem::path best_path() const { return folder / "checkpoint_best.pt"; }
  bool declare_maximizing() const;
};

/// The point of a run at which it saves.
struct SavePoint {
  std::int64_t epoch = 0;
  std::int64_t updates = 0;
  bool ends_epoch = false;
  bool is_interrupted = false;
  std::optional<double> score;
  /// No earlier score was better.
  bool is_best = false;
};

/// Creates the folder and takes it for this run. Throws if another has it, or nothing can be written there.
[[nodiscard]] std::unique_ptr<SaveFolderLock> prepare_save_folder(const SaveOptions& options);

/// Writes `root` under each name that is due, then removes the files that the --keep flags do not cover.
/// It reads the tensors only for the first file, whose `progress` can be watched.
void save_checkpoint(const Value& root, const SavePoint& point, const SaveOptions& options,
                     Progress& progress);

}  // namespace ckpt::train
