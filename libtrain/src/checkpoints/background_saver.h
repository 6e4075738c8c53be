#pragma once

#include <future>
#include <optional>

#include "checkpoints/save_folder.h"
#include "ckpt/progress.h"

namespace ckpt::train {

/// Writes checkpoints beside the training, one at a time, straight from the tensors that they refer to. Each
/// call throws the error of a write that has failed since the last. Destroying it waits for the write.
class BackgroundSaver {
 public:
  explicit BackgroundSaver(const SaveOptions& options) : options_(options) {}

  /// If the checkpoint `is_live`, it refers to tensors that the training will change.
  void start(Value root, const SavePoint& point, bool is_live);
  /// Returns once those may change. Syncing the file, and copying it to its other names, go on.
  void release_tensors();
  /// Returns once every file is on disk.
  void finish();

 private:
  const SaveOptions& options_;
  bool is_live_ = false;
  std::optional<Progress> progress_;
  std::future<void> write_;
};

}  // namespace ckpt::train
