#include "compressed/row_kernels.h"

#include <algorithm>
#include <cmath>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressed/row_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Each of these rounds `level` in place, and returns its code.
struct Fp8 {
  template <class D>
  static HWY_INLINE auto round(D d, hn::Vec<D>& level) {
    const hn::RebindToSigned<D> di;
    constexpr std::int32_t least_normal = (127 - 6) << 23;
    const auto magnitude = hn::Min(hn::Abs(level), hn::Set(d, 448.0F));
    const auto exponent =
        hn::Max(hn::And(hn::BitCast(di, magnitude), hn::Set(di, 0x7F800000)), hn::Set(di, least_normal));
    // Beside 2^20 times the exponent's power, a float's last place is fp8's: the addition itself rounds.
    const auto anchor = hn::Add(exponent, hn::Set(di, 20 << 23));
    const auto sum = hn::Add(magnitude, hn::BitCast(d, anchor));
    const auto sign = hn::And(hn::ShiftRight<24>(hn::BitCast(di, level)), hn::Set(di, 0x80));
    level = hn::CopySignToAbs(hn::Sub(sum, hn::BitCast(d, anchor)), level);
    return hn::Or(sign, hn::Add(hn::ShiftRight<20>(hn::Sub(exponent, hn::Set(di, least_normal))),
                                hn::Sub(hn::BitCast(di, sum), anchor)));
  }
};

struct Int8 {
  template <class D>
  static HWY_INLINE auto round(D d, hn::Vec<D>& level) {
    const auto code = hn::NearestInt(hn::Max(hn::Min(level, hn::Set(d, 127.0F)), hn::Set(d, -128.0F)));
    level = hn::ConvertTo(d, code);
    return hn::And(code, hn::Set(hn::RebindToSigned<D>(), 0xFF));
  }
};

/// Takes the whole vectors among the values from `at` on, and returns where it stopped.
template <class Type, class D>
HWY_INLINE std::size_t round_vectors(D d, const float* values, float scale, std::uint8_t* codes,
                                     std::size_t at, std::size_t count, RowError& error) {
  const hn::Rebind<std::uint8_t, D> bytes;
  auto squared_values = hn::Zero(d);
  auto squared_errors = hn::Zero(d);
  auto max_error = hn::Zero(d);
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto value = hn::LoadU(d, values + at);
    auto level = hn::Div(value, hn::Set(d, scale));
    hn::StoreU(hn::DemoteTo(bytes, Type::round(d, level)), bytes, codes + at);
    const auto gap = hn::NegMulAdd(level, hn::Set(d, scale), value);
    squared_values = hn::MulAdd(value, value, squared_values);
    squared_errors = hn::MulAdd(gap, gap, squared_errors);
    max_error = hn::Max(max_error, hn::Abs(gap));
  }
  error.squared_values += hn::GetLane(hn::SumOfLanes(d, squared_values));
  error.squared_errors += hn::GetLane(hn::SumOfLanes(d, squared_errors));
  error.max_error = std::max(error.max_error, hn::GetLane(hn::MaxOfLanes(d, max_error)));
  return at;
}

template <class Type>
HWY_INLINE void round_row(const float* values, float scale, std::uint8_t* codes, std::size_t count,
                          RowError& error) {
  const std::size_t done =
      round_vectors<Type>(hn::ScalableTag<float>(), values, scale, codes, 0, count, error);
  round_vectors<Type>(hn::CappedTag<float, 1>(), values, scale, codes, done, count, error);
}

void round_to_fp8(const float* values, float scale, std::uint8_t* codes, std::size_t count, RowError& error) {
  round_row<Fp8>(values, scale, codes, count, error);
}

void round_to_int8(const float* values, float scale, std::uint8_t* codes, std::size_t count,
                   RowError& error) {
  round_row<Int8>(values, scale, codes, count, error);
}

float largest_magnitude(const float* values, std::size_t count) {
  const hn::ScalableTag<float> d;
  auto largest = hn::Zero(d);
  std::size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d))
    largest = hn::Max(largest, hn::Abs(hn::LoadU(d, values + at)));
  float result = hn::GetLane(hn::MaxOfLanes(d, largest));
  for (; at < count; ++at) result = std::max(result, std::abs(values[at]));
  return result;
}

}  // namespace ckpt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::simd {

HWY_EXPORT(largest_magnitude);
HWY_EXPORT(round_to_fp8);
HWY_EXPORT(round_to_int8);

float largest_magnitude(const float* values, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(largest_magnitude)(values, count);
}

RowError round_to_fp8(const float* values, float scale, std::uint8_t* codes, std::size_t count) {
  RowError error;
  HWY_DYNAMIC_DISPATCH(round_to_fp8)(values, scale, codes, count, error);
  return error;
}

RowError round_to_int8(const float* values, float scale, std::uint8_t* codes, std::size_t count) {
  RowError error;
  HWY_DYNAMIC_DISPATCH(round_to_int8)(values, scale, codes, count, error);
  return error;
}

}  // namespace ckpt::simd
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
