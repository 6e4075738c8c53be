#pragma once

#include <memory>
#include <vector>

#include "checkpoints/saved_run.h"
#include "models/model.h"
#include "nn/runtime.h"

namespace ckpt::train {

/// The checkpoints of --path. The first one supplies the task and criterion settings that flags leave out.
class TrainedModels {
 public:
  enum class Count { one, ensemble };

  explicit TrainedModels(Options& options, Count count = Count::one);

  /// Each model as its own settings describe it, in the precision of `runtime`. Limits the task to the
  /// samples that they all take.
  std::vector<std::unique_ptr<Model>> load(Task& task, const Runtime& runtime);
  /// The longest hypothesis that they all have positions for, once they are loaded.
  std::int64_t target_positions() const { return target_positions_; }

 private:
  std::unique_ptr<Model> load_one(SavedRun& run, const Task& task, const Runtime& runtime) const;

  Options& options_;
  LoadOptions loading_;
  std::vector<SavedRun> runs_;
  std::int32_t target_positions_ = no_limit;
};

}  // namespace ckpt::train
