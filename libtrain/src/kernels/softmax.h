#pragma once

#include <cstddef>
#include <span>

namespace ckpt::train::kernels {

/// The distribution to learn: every symbol gets `floor`, and the right one `peak` on top.
struct SmoothedTarget {
  std::size_t symbol = 0;
  float floor = 0;
  float peak = 1;
};

/// In nats.
struct RowLoss {
  float smoothed = 0;
  float nll = 0;
};

/// The cross entropy of a row of logits, which it replaces by the gradient.
RowLoss cross_entropy(std::span<float> logits, SmoothedTarget target);

/// What to subtract from logits to make them log-probabilities. Its quick exponential errs by up to 7e-6.
float log_sum_exp(std::span<const float> logits);

/// The index of the first value above `threshold`, or else the number of values.
std::size_t find_above(std::span<const float> values, float threshold);

}  // namespace ckpt::train::kernels
