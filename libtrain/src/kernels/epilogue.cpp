#include "kernels/epilogue.h"

#include <numbers>

#include "kernels/targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

struct Bent {
  Vector value;
  Vector slope;
};

/// x times the normal distribution function, whose tail is by formula 26.2.17 of Abramowitz and Stegun.
HWY_INLINE Bent gelu(Vector x) {
  constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const Vector density = hn::Mul(splat(peak), exp_of(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
  const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
  Vector series = hn::MulAdd(splat(1.330274429F), t, splat(-1.821255978F));
  series = hn::MulAdd(series, t, splat(1.781477937F));
  series = hn::MulAdd(series, t, splat(-0.356563782F));
  series = hn::MulAdd(series, t, splat(0.319381530F));
  const Vector tail = hn::Mul(density, hn::Mul(series, t));
  const Vector below = hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
  return {hn::Mul(x, below), hn::MulAdd(x, density, below)};
}

void apply_epilogue(EpilogueRow row, FusedActivation activation, DropoutMask mask) {
  const VectorDropout drop(mask);
  for_each_vector(row.width, [&](auto at) HWY_ATTR {
    Vector value = at.load(row.input);
    if (row.bias) value = hn::Add(value, at.load(row.bias));
    if (activation == FusedActivation::relu) value = hn::IfThenZeroElse(hn::Lt(value, splat(0)), value);
    if (activation == FusedActivation::gelu) {
      const Bent bent = gelu(value);
      if (row.slopes) at.store(bent.slope, row.slopes);
      value = bent.value;
    }
    value = drop(value, at.first);
    at.store(row.residual ? hn::Add(value, at.load(row.residual)) : value, row.output);
  });
}

void apply_epilogue_backward(EpilogueGradients row, FusedActivation activation, DropoutMask mask) {
  const VectorDropout drop(mask);
  for_each_vector(row.width, [&](auto at) HWY_ATTR {
    Vector gradient = drop(at.load(row.of_output), at.first);
    if (activation == FusedActivation::relu)
      gradient = hn::IfThenElseZero(hn::Gt(at.load(row.kept), splat(0)), gradient);
    if (activation == FusedActivation::gelu) gradient = hn::Mul(gradient, at.load(row.kept));
    if (row.of_input) at.store(gradient, row.of_input);
    if (row.of_bias) at.store(hn::Add(at.load(row.of_bias), gradient), row.of_bias);
  });
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(apply_epilogue);
HWY_EXPORT(apply_epilogue_backward);

void apply_epilogue(const EpilogueRow& row, FusedActivation activation, DropoutMask mask) {
  HWY_DYNAMIC_DISPATCH(apply_epilogue)(row, activation, mask);
}

void apply_epilogue_backward(const EpilogueGradients& row, FusedActivation activation, DropoutMask mask) {
  HWY_DYNAMIC_DISPATCH(apply_epilogue_backward)(row, activation, mask);
}

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
