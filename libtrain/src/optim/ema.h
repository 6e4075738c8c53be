#pragma once

#include <ATen/core/Tensor.h>

#include "options/option_group.h"

namespace ckpt::train {

struct EmaOptions {
  OptionGroup in;
  bool enabled = in.flag("store-ema", "keep an exponential moving average of the weights");
  double decay = in.real("ema-decay", 0.9999, "the share of the average that each step keeps", fraction);
  std::int64_t first_update =
      in.integer("ema-start-update", 0, "until then, the average is a copy", at_least(0));
  std::int64_t interval = in.integer("ema-update-freq", 1, "updates between its steps", at_least(1));
  bool in_fp32 = in.flag("ema-fp32", "keep the average in fp32 whatever the model's precision");
};

/// Moves the flat `average` towards `weights`, if a step is due after this many updates.
inline void step_ema(const at::Tensor& average, const at::Tensor& weights, const EmaOptions& options,
                     std::int64_t updates) {
  if (updates % options.interval != 0) return;
  const double decay = updates < options.first_update ? 0 : options.decay;
  average.mul_(decay).add_(weights, 1 - decay);
}

}  // namespace ckpt::train
