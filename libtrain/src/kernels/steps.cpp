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
HWY_INLINE Vector decayed_weights(const Stretch& stretch, Place at) {
  const Vector weights = at.load(stretch.weights);
  return hn::NegMulAdd(weights, splat(stretch.decay), weights);
}

void step_adam(Stretch stretch, AdamStep step) {
  for_each_vector(stretch.count, [&](auto at) HWY_ATTR {
    const auto blend = [&](float* moment, Vector latest, float share) HWY_ATTR {
      const Vector old = at.load(moment);
      const Vector blended = flushed(hn::MulAdd(hn::Sub(latest, old), splat(share), old));
      at.store(blended, moment);
      return blended;
    };
    const Vector gradient = hn::Mul(at.load(stretch.gradient), splat(stretch.gradient_factor));
    const Vector mean = blend(stretch.moments[0], gradient, step.mean_share);
    const Vector square = blend(stretch.moments[1], hn::Mul(gradient, gradient), step.square_share);
    const Vector direction = hn::Div(mean, hn::Add(hn::Sqrt(square), splat(step.epsilon)));
    at.store(hn::NegMulAdd(direction, splat(step.rate), decayed_weights(stretch, at)), stretch.weights);
  });
}

void step_nag(Stretch stretch, NagStep step) {
  for_each_vector(stretch.count, [&](auto at) HWY_ATTR {
    const Vector descent = hn::Mul(at.load(stretch.gradient), splat(-step.rate * stretch.gradient_factor));
    const Vector velocity = flushed(hn::MulAdd(at.load(stretch.moments[0]), splat(step.carried), descent));
    at.store(velocity, stretch.moments[0]);
    at.store(hn::Add(decayed_weights(stretch, at), hn::MulAdd(velocity, splat(step.momentum), descent)),
             stretch.weights);
  });
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(step_adam);
HWY_EXPORT(step_nag);

void step_adam(const Stretch& stretch, const AdamStep& step) {
  HWY_DYNAMIC_DISPATCH(step_adam)(stretch, step);
}

void step_nag(const Stretch& stretch, const NagStep& step) { HWY_DYNAMIC_DISPATCH(step_nag)(stretch, step); }

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
