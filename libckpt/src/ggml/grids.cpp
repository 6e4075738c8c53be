// No sum that decides a code runs across lanes, and no product is fused, so every CPU writes the same bytes.

#include "ggml/grids.h"

#include <algorithm>
#include <cmath>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ggml/grids.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::ggml::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t most_lanes = 16;
constexpr std::size_t largest_group = 32;
using Floats = hn::CappedTag<float, most_lanes>;
using Vector = hn::Vec<Floats>;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector splat(int value) { return splat(static_cast<float>(value)); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE Vector clamp(Vector value, Vector low, Vector high) { return hn::Min(hn::Max(value, low), high); }

void span_grids(std::span<const float> values, Levels levels, std::span<Grid> grids) {
  const Floats d;
  const std::size_t size = values.size() / grids.size();
  const float* group = values.data();
  for (Grid& grid : grids) {
    Vector lowest = load(group);
    Vector highest = lowest;
    for (std::size_t at = hn::Lanes(d); at < size; at += hn::Lanes(d)) {
      lowest = hn::Min(lowest, load(group + at));
      highest = hn::Max(highest, load(group + at));
    }
    const float min = hn::GetLane(hn::MinOfLanes(d, lowest));
    const float max = hn::GetLane(hn::MaxOfLanes(d, highest));
    if (levels.has_offset()) {
      grid = {(max - min) / static_cast<float>(levels.high), min};
    } else if (levels.low == -levels.high) {
      grid = {std::max(std::abs(min), std::abs(max)) / static_cast<float>(levels.high)};
    } else {
      // The extreme goes to the end that has one more level. Of two, ggml takes the first.
      float extreme = std::copysign(std::max(max, -min), max + min);
      if (max == -min) {
        for (std::size_t at = size; at-- > 0;) extreme = std::abs(group[at]) == max ? group[at] : extreme;
      }
      grid = {extreme / static_cast<float>(levels.low)};
    }
    group += size;
  }
}

/// One group in each lane, so that a search needs no sum across lanes. Lanes beyond the last group are zero.
class Tile {
 public:
  Tile() = default;
  Tile(const float* values, std::size_t groups, std::size_t size) {
    for (std::size_t lane = 0; lane < groups; ++lane) {
#pragma GCC unroll 16
      for (std::size_t at = 0; at < size; ++at) rows_[at][lane] = values[lane * size + at];
    }
  }

  Vector operator[](std::size_t at) const { return load(rows_[at]); }
  void set(std::size_t at, Vector row) { hn::StoreU(row, Floats(), rows_[at]); }

 private:
  alignas(64) float rows_[largest_group][most_lanes] = {};
};

/// Where nothing is known of the inputs, large values count for more, as in llama.cpp.
Tile usual_weights(const Tile& values, std::size_t size, Levels levels) {
  Tile weights;
  Vector sum = splat(0);
  for (std::size_t at = 0; at < size; ++at) {
    weights.set(at, hn::Mul(values[at], values[at]));
    sum = hn::Add(sum, weights[at]);
  }
  if (!levels.has_offset()) return weights;
  const Vector typical = hn::Sqrt(hn::Div(sum, splat(static_cast<float>(size))));
  for (std::size_t at = 0; at < size; ++at) weights.set(at, hn::Add(typical, hn::Abs(values[at])));
  return weights;
}

/// Each trial rounds the values to levels, and fits a grid to those by weighted least squares.
void search_tile(const Tile& values, const Tile& weights, std::size_t size, Levels levels, Search search,
                 std::span<Grid> grids) {
  const Vector zero = splat(0);
  Vector min = zero;
  Vector max = values[0];
  Vector extreme = zero;
  Vector sum_w = zero;
  Vector sum_wx = zero;
  for (std::size_t at = 0; at < size; ++at) {
    min = hn::Min(min, values[at]);
    max = hn::Max(max, values[at]);
    extreme = hn::IfThenElse(hn::Gt(hn::Abs(values[at]), hn::Abs(extreme)), values[at], extreme);
    sum_w = hn::Add(sum_w, weights[at]);
    sum_wx = hn::Add(sum_wx, hn::Mul(weights[at], values[at]));
  }
  const auto steps = static_cast<float>(levels.has_offset() ? levels.high : -levels.low);
  const Vector low = splat(levels.low);
  const Vector high = splat(levels.high);
  const Vector end = levels.has_offset() ? max : hn::Neg(extreme);
  Vector best_offset = levels.has_offset() ? min : zero;
  Vector best_step = hn::Div(hn::Sub(end, best_offset), splat(steps));
  Vector best_gain = zero;

  for (int trial = 0; trial < search.trials; ++trial) {
    const float spread = steps + search.first + search.spacing * static_cast<float>(trial);
    const Vector inverse = hn::Div(splat(spread), hn::Sub(end, best_offset));
    Vector sum_wl = zero;
    Vector sum_wll = zero;
    Vector sum_wlx = zero;
    for (std::size_t at = 0; at < size; ++at) {
      const Vector level = clamp(hn::Round(hn::Mul(hn::Sub(values[at], best_offset), inverse)), low, high);
      const Vector weighted = hn::Mul(weights[at], level);
      sum_wl = hn::Add(sum_wl, weighted);
      sum_wll = hn::Add(sum_wll, hn::Mul(weighted, level));
      sum_wlx = hn::Add(sum_wlx, hn::Mul(weighted, values[at]));
    }
    Vector step = hn::Div(sum_wlx, sum_wll);
    Vector offset = zero;
    auto is_fitted = hn::Gt(sum_wll, zero);
    if (levels.has_offset()) {
      const Vector diagonal = hn::Mul(sum_w, sum_wll);
      const Vector determinant = hn::Sub(diagonal, hn::Mul(sum_wl, sum_wl));
      // If nearly all the weight is on one level, the determinant is rounding error.
      is_fitted = hn::Gt(determinant, hn::Mul(diagonal, splat(1e-4F)));
      offset = hn::Div(hn::Sub(hn::Mul(sum_wll, sum_wx), hn::Mul(sum_wl, sum_wlx)), determinant);
      offset = hn::Min(offset, zero);
      step = hn::Div(hn::Sub(sum_wlx, hn::Mul(offset, sum_wl)), sum_wll);
    }
    // The weighted squared error of such a fit is the weighted sum of squares less this.
    const Vector gain = hn::Add(hn::Mul(step, sum_wlx), hn::Mul(offset, sum_wx));
    const auto is_better = hn::And(is_fitted, hn::Gt(gain, best_gain));
    best_gain = hn::IfThenElse(is_better, gain, best_gain);
    best_step = hn::IfThenElse(is_better, step, best_step);
    best_offset = hn::IfThenElse(is_better, offset, best_offset);
  }

  float found[2][most_lanes];
  hn::StoreU(best_step, Floats(), found[0]);
  hn::StoreU(best_offset, Floats(), found[1]);
  for (std::size_t lane = 0; lane < grids.size(); ++lane) grids[lane] = {found[0][lane], found[1][lane]};
}

void search_grids(std::span<const float> values, std::span<const float> importance, Levels levels,
                  Search search, std::span<Grid> grids) {
  const std::size_t size = values.size() / grids.size();
  for (std::size_t first = 0; first < grids.size(); first += hn::Lanes(Floats())) {
    const std::size_t groups = std::min(hn::Lanes(Floats()), grids.size() - first);
    const Tile tile(&values[first * size], groups, size);
    const Tile weights = importance.empty() ? usual_weights(tile, size, levels)
                                            : Tile(&importance[first * size], groups, size);
    search_tile(tile, weights, size, levels, search, grids.subspan(first, groups));
  }
}

void round_to_grids(std::span<const float> values, Levels levels, std::span<const Grid> grids,
                    std::span<const Grid> stored, std::uint8_t* codes, QuantizationError& error) {
  const Floats d;
  const hn::Rebind<std::uint8_t, Floats> bytes;
  const std::size_t size = values.size() / grids.size();
  const Vector low = splat(levels.low);
  const Vector half = splat(0.5F);
  const Vector half_above_low = hn::Sub(half, low);
  const Vector last_code = splat(levels.high - levels.low);
  Vector squared_values = splat(0);
  Vector squared_errors = splat(0);
  Vector max_error = splat(0);
  for (std::size_t group = 0; group < grids.size(); ++group) {
    const float step = grids[group].step;
    const Vector inverse = splat(std::isnormal(step) ? 1 / step : 0);
    const Vector offset = splat(grids[group].offset);
    for (std::size_t at = group * size; at < (group + 1) * size; at += hn::Lanes(d)) {
      const Vector value = load(&values[at]);
      const Vector level = hn::Mul(hn::Sub(value, offset), inverse);
      // As in ggml, halves round away from zero if the levels are symmetric, and otherwise up.
      const Vector nearest = levels.low == -levels.high
                                 ? hn::Sub(hn::Trunc(hn::Add(level, hn::CopySign(half, level))), low)
                                 : hn::Trunc(hn::Add(level, half_above_low));
      const Vector code = clamp(nearest, splat(0), last_code);
      hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(hn::RebindToSigned<Floats>(), code)), bytes, codes + at);

      const Vector decoded =
          hn::Add(hn::Mul(hn::Add(code, low), splat(stored[group].step)), splat(stored[group].offset));
      const Vector difference = hn::Abs(hn::Sub(decoded, value));
      squared_values = hn::Add(squared_values, hn::Mul(value, value));
      squared_errors = hn::Add(squared_errors, hn::Mul(difference, difference));
      max_error = hn::Max(max_error, difference);
    }
  }
  error = {values.size(), hn::GetLane(hn::SumOfLanes(d, squared_values)),
           hn::GetLane(hn::SumOfLanes(d, squared_errors)), hn::GetLane(hn::MaxOfLanes(d, max_error))};
}

}  // namespace ckpt::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::ggml {

HWY_EXPORT(span_grids);
HWY_EXPORT(search_grids);
HWY_EXPORT(round_to_grids);

void span_grids(std::span<const float> values, Levels levels, std::span<Grid> grids) {
  HWY_DYNAMIC_DISPATCH(span_grids)(values, levels, grids);
}

void search_grids(std::span<const float> values, std::span<const float> importance, Levels levels,
                  Search search, std::span<Grid> grids) {
  HWY_DYNAMIC_DISPATCH(search_grids)(values, importance, levels, search, grids);
}

QuantizationError round_to_grids(std::span<const float> values, Levels levels, std::span<const Grid> grids,
                                 std::span<const Grid> stored, std::uint8_t* codes) {
  QuantizationError error;
  HWY_DYNAMIC_DISPATCH(round_to_grids)(values, levels, grids, stored, codes, error);
  return error;
}

}  // namespace ckpt::ggml
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
