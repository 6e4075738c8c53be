#include "kernels/softmax.h"

#include "kernels/targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

RowLoss cross_entropy(std::span<float> row, SmoothedTarget target) {
  float* const logits = row.data();
  const float highest = max_of(logits, row.size());
  const float wanted = logits[target.symbol] - highest;
  Vector excess = splat(0);
  if (target.floor > 0) {
    for_each_vector(row.size(), [&](auto at) HWY_ATTR {
      excess = hn::Add(excess, hn::Sub(at.load(logits, highest), splat(highest)));
    });
  }

  const float total = exponentiate(logits, row.size(), highest);
  for_each_vector(row.size(), [&](auto at) HWY_ATTR {
    at.store(hn::MulSub(at.load(logits), splat(1 / total), splat(target.floor)), logits);
  });
  logits[target.symbol] -= target.peak;

  const float nll = std::log(total) - wanted;
  const float nll_of_all = static_cast<float>(row.size()) * std::log(total) - sum_of(excess);
  return {target.peak * nll + target.floor * nll_of_all, nll};
}

float log_sum_exp(std::span<const float> logits) {
  const float highest = max_of(logits.data(), logits.size());
  Vector sum = splat(0);
  for_each_vector(logits.size(), [&](auto at) HWY_ATTR {
    const Vector excess = hn::Sub(at.load(logits.data(), -HUGE_VALF), splat(highest));
    sum = hn::Add(sum, hn::FastExpMinusOrZero(Floats(), excess));
  });
  return highest + std::log(sum_of(sum));
}

std::size_t find_above(std::span<const float> values, float threshold) {
  std::size_t index = 0;
  while (index + lanes <= values.size() &&
         hn::AllFalse(Floats(), hn::Gt(Whole{index}.load(values.data()), splat(threshold))))
    index += lanes;
  while (index < values.size() && !(values[index] > threshold)) ++index;
  return index;
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(cross_entropy);
HWY_EXPORT(log_sum_exp);
HWY_EXPORT(find_above);

RowLoss cross_entropy(std::span<float> logits, SmoothedTarget target) {
  return HWY_DYNAMIC_DISPATCH(cross_entropy)(logits, target);
}

float log_sum_exp(std::span<const float> logits) { return HWY_DYNAMIC_DISPATCH(log_sum_exp)(logits); }

std::size_t find_above(std::span<const float> values, float threshold) {
  return HWY_DYNAMIC_DISPATCH(find_above)(values, threshold);
}

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
