#include "kernels/simd.h"

#include <algorithm>
#include <limits>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using OneFloat = hn::CappedTag<float, 1>;
using Doubles = hn::ScalableTag<double>;
using OneDouble = hn::CappedTag<double, 1>;
template <class D>
using Shorts = hn::Rebind<std::uint16_t, D>;

/// Joins a float's sign to the magnitude of a 16-bit float.
template <class D, class Integers>
HWY_INLINE auto with_sign_of(D, hn::Vec<D> value, Integers magnitude) {
  const hn::RebindToSigned<D> di;
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(di, value)), hn::Set(di, 0x8000));
  return hn::DemoteTo(Shorts<D>(), hn::Or(sign, magnitude));
}

struct Half {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  template <class D>
  static HWY_INLINE auto narrow(D, hn::Vec<D> value) {
    return hn::BitCast(Shorts<D>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value));
  }
  template <class D>
  static HWY_INLINE auto widen(D d, hn::Vec<Shorts<D>> bits) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  }
#else
  // Highway's own fallback truncates in some releases, and loses infinities.
  static constexpr std::int32_t exponent_gap = (127 - 15) << 23;

  template <class D>
  static HWY_INLINE auto narrow(D d, hn::Vec<D> value) {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::BitCast(di, hn::Abs(value));
    const auto odd = hn::And(hn::ShiftRight<13>(bits), hn::Set(di, 1));
    const auto normal = hn::ShiftRight<13>(hn::Add(hn::Sub(bits, hn::Set(di, exponent_gap - 0xFFF)), odd));
    // Beside 0.5, a float's last place is 2^-24: the addition itself rounds to a subnormal half.
    const auto anchor = hn::Set(d, 0.5F);
    const auto subnormal = hn::Sub(hn::BitCast(di, hn::Add(hn::Abs(value), anchor)), hn::BitCast(di, anchor));
    const auto nan = hn::Or(hn::Set(di, 0x7E00), hn::And(hn::ShiftRight<13>(bits), hn::Set(di, 0x3FF)));
    const auto number = hn::IfThenElse(hn::Lt(bits, hn::Set(di, exponent_gap + (1 << 23))), subnormal,
                                       hn::Min(normal, hn::Set(di, 0x7C00)));
    return with_sign_of(d, value, hn::IfThenElse(hn::Gt(bits, hn::Set(di, 0x7F800000)), nan, number));
  }

  template <class D>
  static HWY_INLINE auto widen(D d, hn::Vec<Shorts<D>> half) {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::PromoteTo(di, half);
    const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
    const auto shifted = hn::ShiftLeft<13>(magnitude);
    const auto subnormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F)));
    auto wide = hn::Add(shifted, hn::Set(di, exponent_gap));
    wide = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), subnormal, wide);
    wide = hn::IfThenElse(hn::Eq(magnitude, hn::Set(di, 0x7C00)), hn::Set(di, 0x7F800000), wide);
    wide = hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7C00)), hn::Or(shifted, hn::Set(di, 0x7FC00000)),
                          wide);
    return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
  }
#endif
};

struct BFloat {
  template <class D>
  static HWY_INLINE auto narrow(D d, hn::Vec<D> value) {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::BitCast(di, hn::Abs(value));
    const auto is_nan = hn::Gt(bits, hn::Set(di, 0x7F800000));
    const auto number = hn::IfThenZeroElse(is_nan, bits);
    const auto odd = hn::And(hn::ShiftRight<16>(number), hn::Set(di, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(number, hn::Set(di, 0x7FFF)), odd));
    return with_sign_of(d, value, hn::IfThenElse(is_nan, hn::Set(di, 0x7FC0), rounded));
  }
  template <class D>
  static HWY_INLINE auto widen(D d, hn::Vec<Shorts<D>> bits) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  }
};

// Each loop starts at `at`, takes whole vectors of `d`, and returns where it stopped. Running it again with
// one lane finishes the tail.

template <class Format, class D>
std::size_t widen_from(std::size_t at, D d, const std::uint16_t* from, float* to, std::size_t count) {
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::StoreU(Format::widen(d, hn::LoadU(Shorts<D>(), from + at)), d, to + at);
  }
  return at;
}

template <class Format, class D>
std::size_t narrow_from(std::size_t at, D d, const float* from, std::uint16_t* to, std::size_t count) {
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::StoreU(Format::narrow(d, hn::LoadU(d, from + at)), Shorts<D>(), to + at);
  }
  return at;
}

template <class Format, class D>
std::size_t survey_from(std::size_t at, D d, const float* values, std::size_t count, Rounding& result) {
  const hn::RebindToSigned<D> di;
  const auto infinity = hn::Set(d, std::numeric_limits<float>::infinity());
  auto max_error = hn::Zero(d);
  auto overflows = hn::Zero(di);
  auto underflows = hn::Zero(di);
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto value = hn::Abs(hn::LoadU(d, values + at));
    const auto rounded = Format::widen(d, Format::narrow(d, value));
    // Infinite for an overflow, and NaN for a value that was not finite to begin with.
    const auto error = hn::Abs(hn::Sub(rounded, value));
    const auto vanished = hn::And(hn::Eq(rounded, hn::Zero(d)), hn::Gt(value, hn::Zero(d)));
    max_error = hn::Max(max_error, hn::IfThenElseZero(hn::Lt(error, infinity), error));
    overflows = hn::Sub(overflows, hn::BitCast(di, hn::VecFromMask(d, hn::Eq(error, infinity))));
    underflows = hn::Sub(underflows, hn::BitCast(di, hn::VecFromMask(d, vanished)));
  }
  result.max_error = std::max<double>(result.max_error, hn::GetLane(hn::MaxOfLanes(d, max_error)));
  result.overflows += hn::GetLane(hn::SumOfLanes(di, overflows));
  result.underflows += hn::GetLane(hn::SumOfLanes(di, underflows));
  return at;
}

template <class D>
HWY_INLINE auto load_wide(D d, const float* values) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, D>(), values));
}

template <class D>
HWY_INLINE double total(D d, hn::Vec<D> lanes) {
  return hn::GetLane(hn::SumOfLanes(d, lanes));
}

template <class D>
std::size_t accumulate_from(std::size_t at, D d, const float* values, double* sums, std::size_t count) {
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::StoreU(hn::Add(hn::LoadU(d, sums + at), load_wide(d, values + at)), d, sums + at);
  }
  return at;
}

template <class D>
std::size_t divide_from(std::size_t at, D d, const double* sums, double divisor, float* out,
                        std::size_t count) {
  const hn::Rebind<float, D> df;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::StoreU(hn::DemoteTo(df, hn::Div(hn::LoadU(d, sums + at), hn::Set(d, divisor))), df, out + at);
  }
  return at;
}

/// Sums relative to `pivot`, one of the values, so that a large mean does not cancel the deviations away.
template <class D>
std::size_t moments_from(std::size_t at, D d, const float* values, std::size_t count, double pivot,
                         Moments& result) {
  auto min = hn::Set(d, pivot);
  auto max = min;
  auto sum = hn::Zero(d);
  auto squares = sum;
  auto zeros = sum;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto value = load_wide(d, values + at);
    const auto offset = hn::Sub(value, hn::Set(d, pivot));
    min = hn::Min(min, value);
    max = hn::Max(max, value);
    sum = hn::Add(sum, offset);
    squares = hn::MulAdd(offset, offset, squares);
    zeros = hn::Add(zeros, hn::IfThenElseZero(hn::Eq(value, hn::Zero(d)), hn::Set(d, 1.0)));
  }
  result.min = std::min(result.min, hn::GetLane(hn::MinOfLanes(d, min)));
  result.max = std::max(result.max, hn::GetLane(hn::MaxOfLanes(d, max)));
  result.mean += total(d, sum);
  result.squared_deviations += total(d, squares);
  result.zeros += total(d, zeros);
  return at;
}

template <class D>
std::size_t products_from(std::size_t at, D d, const float* a, const float* b, std::size_t count,
                          Products& result) {
  auto max_difference = hn::Zero(d);
  auto difference_squares = hn::Zero(d);
  auto a_squares = hn::Zero(d);
  auto b_squares = hn::Zero(d);
  auto dot = hn::Zero(d);
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto x = load_wide(d, a + at);
    const auto y = load_wide(d, b + at);
    const auto difference = hn::Abs(hn::Sub(x, y));
    max_difference = hn::Max(max_difference, difference);
    difference_squares = hn::MulAdd(difference, difference, difference_squares);
    a_squares = hn::MulAdd(x, x, a_squares);
    b_squares = hn::MulAdd(y, y, b_squares);
    dot = hn::MulAdd(x, y, dot);
  }
  result.max_difference = std::max(result.max_difference, hn::GetLane(hn::MaxOfLanes(d, max_difference)));
  result.difference_squares += total(d, difference_squares);
  result.a_squares += total(d, a_squares);
  result.b_squares += total(d, b_squares);
  result.dot += total(d, dot);
  return at;
}

void widen_half(const std::uint16_t* from, float* to, std::size_t count) {
  widen_from<Half>(widen_from<Half>(0, Floats(), from, to, count), OneFloat(), from, to, count);
}

void widen_bfloat(const std::uint16_t* from, float* to, std::size_t count) {
  widen_from<BFloat>(widen_from<BFloat>(0, Floats(), from, to, count), OneFloat(), from, to, count);
}

void narrow_to_half(const float* from, std::uint16_t* to, std::size_t count) {
  narrow_from<Half>(narrow_from<Half>(0, Floats(), from, to, count), OneFloat(), from, to, count);
}

void narrow_to_bfloat(const float* from, std::uint16_t* to, std::size_t count) {
  narrow_from<BFloat>(narrow_from<BFloat>(0, Floats(), from, to, count), OneFloat(), from, to, count);
}

void survey_half(const float* values, std::size_t count, Rounding& result) {
  survey_from<Half>(survey_from<Half>(0, Floats(), values, count, result), OneFloat(), values, count, result);
}

void survey_bfloat(const float* values, std::size_t count, Rounding& result) {
  survey_from<BFloat>(survey_from<BFloat>(0, Floats(), values, count, result), OneFloat(), values, count,
                      result);
}

void accumulate(const float* values, double* sums, std::size_t count) {
  accumulate_from(accumulate_from(0, Doubles(), values, sums, count), OneDouble(), values, sums, count);
}

void divide(const double* sums, double divisor, float* out, std::size_t count) {
  divide_from(divide_from(0, Doubles(), sums, divisor, out, count), OneDouble(), sums, divisor, out, count);
}

void moments(const float* values, std::size_t count, Moments& result) {
  const double pivot = values[0];
  result = {pivot, pivot, 0, 0, 0};
  moments_from(moments_from(0, Doubles(), values, count, pivot, result), OneDouble(), values, count, pivot,
               result);
  const double shift = result.mean / static_cast<double>(count);
  result.squared_deviations -= result.mean * shift;
  result.mean = pivot + shift;
}

void products(const float* a, const float* b, std::size_t count, Products& result) {
  products_from(products_from(0, Doubles(), a, b, count, result), OneDouble(), a, b, count, result);
}

}  // namespace ckpt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::simd {

HWY_EXPORT(widen_half);
HWY_EXPORT(widen_bfloat);
HWY_EXPORT(narrow_to_half);
HWY_EXPORT(narrow_to_bfloat);
HWY_EXPORT(survey_half);
HWY_EXPORT(survey_bfloat);
HWY_EXPORT(accumulate);
HWY_EXPORT(divide);
HWY_EXPORT(moments);
HWY_EXPORT(products);

void widen_half(const std::uint16_t* from, float* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(widen_half)(from, to, count);
}

void widen_bfloat(const std::uint16_t* from, float* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(widen_bfloat)(from, to, count);
}

void narrow_to_half(const float* from, std::uint16_t* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(narrow_to_half)(from, to, count);
}

void narrow_to_bfloat(const float* from, std::uint16_t* to, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(narrow_to_bfloat)(from, to, count);
}

Rounding survey_half(const float* values, std::size_t count) {
  Rounding result;
  HWY_DYNAMIC_DISPATCH(survey_half)(values, count, result);
  return result;
}

Rounding survey_bfloat(const float* values, std::size_t count) {
  Rounding result;
  HWY_DYNAMIC_DISPATCH(survey_bfloat)(values, count, result);
  return result;
}

void accumulate(const float* values, double* sums, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(accumulate)(values, sums, count);
}

void divide(const double* sums, double divisor, float* out, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(divide)(sums, divisor, out, count);
}

Moments moments(const float* values, std::size_t count) {
  Moments result{};
  HWY_DYNAMIC_DISPATCH(moments)(values, count, result);
  return result;
}

Products products(const float* a, const float* b, std::size_t count) {
  Products result;
  HWY_DYNAMIC_DISPATCH(products)(a, b, count, result);
  return result;
}

}  // namespace ckpt::simd
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
