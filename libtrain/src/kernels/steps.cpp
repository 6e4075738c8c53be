#include "kernels/steps.h"

#include "kernels/targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/steps.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

/// The moments of a rare word's embedding decay into subnormal numbers, on which arithmetic crawls.
HWY_INLINE Vector flushed(Vector moment) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(moment), splat(1e-34F)), moment);
}

template <typename Place>
HWY_INLINE Vector decayed_weights(const UpdateBuffers& buffers, Place at) {
  const Vector weights = at.load(buffers.weights);
  return hn::NegMulAdd(weights, splat(buffers.decay), weights);
}

void step_adam(UpdateBuffers buffers, AdamStep step) {
  for_each_vector(buffers.count, [&](auto at) HWY_ATTR {
    const auto blend = [&](float* moment, Vector latest, float share) HWY_ATTR {
      const Vector old = at.load(moment);
      const Vector blended = flushed(hn::MulAdd(hn::Sub(latest, old), splat(share), old));
      at.store(blended, moment);
      return blended;
    };
    const Vector gradient = hn::Mul(at.load(buffers.gradient), splat(buffers.gradient_factor));
    const Vector mean = blend(buffers.moments[0], gradient, step.mean_share);
    const Vector square = blend(buffers.moments[1], hn::Mul(gradient, gradient), step.square_share);
    const Vector direction = hn::Div(mean, hn::Add(hn::Sqrt(square), splat(step.epsilon)));
    at.store(hn::NegMulAdd(direction, splat(step.rate), decayed_weights(buffers, at)), buffers.weights);
  });
}

void step_nag(UpdateBuffers buffers, NagStep step) {
  for_each_vector(buffers.count, [&](auto at) HWY_ATTR {
    const Vector descent = hn::Mul(at.load(buffers.gradient), splat(-step.rate * buffers.gradient_factor));
    const Vector velocity = flushed(hn::MulAdd(at.load(buffers.moments[0]), splat(step.carried), descent));
    at.store(velocity, buffers.moments[0]);
    at.store(hn::Add(decayed_weights(buffers, at), hn::MulAdd(velocity, splat(step.momentum), descent)),
             buffers.weights);
  });
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(step_adam);
HWY_EXPORT(step_nag);

void step_adam(const UpdateBuffers& buffers, const AdamStep& step) {
  HWY_DYNAMIC_DISPATCH(step_adam)(buffers, step);
}

void step_nag(const UpdateBuffers& buffers, const NagStep& step) {
  HWY_DYNAMIC_DISPATCH(step_nag)(buffers, step);
}

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
