#pragma once

#include "ckpt/progress.h"

namespace ckpt {

/// Opening or reading an input may have to download or to decompress it, far below any call that takes a
/// Progress. While this lives, such waits on this thread report to `progress`, and end if it is cancelled.
class InputProgress {
 public:
  explicit InputProgress(Progress& progress);
  InputProgress(const InputProgress&) = delete;
  InputProgress& operator=(const InputProgress&) = delete;
  ~InputProgress();

  /// That of this thread's innermost InputProgress, or else Progress::unwatched().
  static Progress& current();

 private:
  Progress* outer_;
};

}  // namespace ckpt
