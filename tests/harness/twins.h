#pragma once

// The operations as a textbook has them. Matrices lie row after row, and an empty one counts as zeros.

#include <cstdint>

#include "kernels/activation.h"
#include "kernels/steps.h"
#include "real.h"

namespace ckpt::harness::twin {

/// residual + factors * activation(input + bias). The factors are dropout's.
Reals epilogue(const Reals& input, const Reals& bias, train::Activation activation, const Doubles& factors,
               const Reals& residual);

Reals layer_norm(const Reals& input, const Reals& gain, const Reals& shift);

Real log_sum_exp(std::span<const Real> logits);

/// Against `floor` for every symbol, and `peak` on top for the target.
Real cross_entropy(std::span<const Real> logits, std::int64_t target, double floor, double peak);

/// One head, whose weights [query, key] are multiplied by `factors`.
Reals attention(const Reals& queries, const Reals& keys, const Reals& values, std::size_t width,
                bool is_causal, const Doubles& factors);

struct AdamState {
  Doubles weights;
  Doubles mean;
  Doubles square;
};

AdamState adam(AdamState state, const Doubles& gradient, double factor, double decay,
               const train::kernels::AdamStep& step);

}  // namespace ckpt::harness::twin
