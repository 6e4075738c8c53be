#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "train/host.h"
#include "train/settings.h"

namespace ckpt::train {

struct TrainResult {
  /// What `ckpt train` would exit with. If the host started the ranks, nothing else is known.
  int status = 0;
  /// With those before a resume.
  std::int64_t updates = 0;
  /// The best validation score, by `best-checkpoint-metric`.
  std::optional<double> best_score;
  /// Such as `reached --max-update`.
  std::string stop_reason;
  /// Host::should_stop() ended it, and the same settings resume it.
  bool is_interrupted = false;
};

/// Does what `ckpt train` does. Failures are thrown as ckpt::Error, but one of several ranks tells its host
/// and ends its process, since the others wait for it. It seeds LibTorch's generators, so train one model at
/// a time.
TrainResult train(const Settings& settings, Host& host);

}  // namespace ckpt::train
