#pragma once

#include <cstdint>
#include <optional>

#include "ckpt/value.h"
#include "options/option_group.h"

namespace ckpt::train {

struct LossScaleOptions {
  OptionGroup in;
  double initial = in.real("fp16-init-scale", 128, "the first loss scale", at_least(1e-30));
  std::optional<std::int64_t> window = in.integer(
      "fp16-scale-window", "clean updates before the scale doubles (default: 16384 / batches of an update)",
      at_least(1));
  double tolerance =
      in.real("fp16-scale-tolerance", 0, "the share of updates that may overflow unanswered", fraction);
  std::optional<double> floor =
      in.real("threshold-loss-scale", "never lower the scale below this", at_least(0));
  double fatal = in.real("min-loss-scale", 1e-4, "give up when the scale falls to this", at_least(0));
};

/// Keeps the factor on the loss as high as it can be without fp16 gradients overflowing.
class LossScaler {
 public:
  LossScaler(const LossScaleOptions& options, std::int64_t batches_per_update);

  double scale() const { return scale_; }
  void note_clean_update();
  /// Throws once the scale has become uselessly small.
  void note_overflow();

  Dict counters() const;
  void restore(double scale, const Value& counters);

 private:
  LossScaleOptions options_;
  std::int64_t window_;
  double scale_;
  std::int64_t clean_streak_ = 0;
  /// Since the scale last changed.
  std::int64_t attempts_ = 0;
  std::int64_t overflows_ = 0;
};

}  // namespace ckpt::train
