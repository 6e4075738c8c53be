#include "kernels/packed.h"

#define CKPT_DOT_TARGET HWY_AVX3_DL
#include "kernels/targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/packed.cpp"
#include <hwy/foreach_target.h>

#include "kernels/panels-inl.h"

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using SignedBytes = hn::Repartition<std::int8_t, Floats>;
using UnsignedBytes = hn::RebindToUnsigned<SignedBytes>;

/// VNNI multiplies unsigned bytes by signed ones, so there the weights' codes are raised by this much.
constexpr std::int32_t weight_offset = HWY_TARGET == HWY_AVX3_DL ? 128 : 0;

/// What a quantized row needs beside its codes.
struct RowScale {
  float scale;
  std::int32_t code_sum;
};

/// Writes round(127 x / max|x|) + offset, four to a word. A row that is not finite gets a scale that is not.
RowScale quantize(const float* values, std::size_t count, std::int32_t offset, float* words) {
  Vector highest = splat(0);
  Vector poison = splat(0);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    highest = hn::Max(highest, hn::Abs(at.load(values)));
    poison = hn::MulAdd(at.load(values), splat(0), poison);
  });
  // The floor keeps the factor finite for a row of zeros.
  const float largest = std::max(hn::ReduceMax(Floats(), highest), 1e-30F);

  const hn::Rebind<std::uint8_t, Floats> bytes;
  auto sum = hn::Zero(Integers());
  for_each_vector(count, [&](auto at) HWY_ATTR {
    const auto codes = hn::NearestInt(hn::Mul(at.load(values), splat(127 / largest)));
    sum = hn::Add(sum, codes);
    const auto raised =
        hn::BitCast(hn::RebindToUnsigned<Floats>(), hn::Add(codes, hn::Set(Integers(), offset)));
    hn::StoreU(hn::TruncateTo(bytes, raised), bytes, reinterpret_cast<std::uint8_t*>(words) + at.first);
  });
  return {largest / 127 + sum_of(poison), hn::ReduceSum(Integers(), sum)};
}

/// A word holds four codes that follow each other in the sum.
struct Int8Dot {
  using Sum = hn::Vec<Integers>;
  const RowScale* rows;
  const float* column_scales;

  Int8Dot from(std::size_t row, std::size_t column) const { return {rows + row, column_scales + column}; }

  HWY_INLINE Sum start(std::size_t row) const {
    return hn::Set(Integers(), -weight_offset * rows[row].code_sum);
  }

  static HWY_INLINE Sum add(Vector left, Vector right, Sum sum) {
    const auto inputs = hn::BitCast(SignedBytes(), left);
    if constexpr (weight_offset != 0)
      return hn::SumOfMulQuadAccumulate(Integers(), hn::BitCast(UnsignedBytes(), right), inputs, sum);
    // With its sign moved to the weight an input is at most 127, so no pair of products saturates 16 bits.
    const hn::Repartition<std::int16_t, Floats> shorts;
    const auto pairs = hn::SatWidenMulPairwiseAdd(
        shorts, hn::BitCast(UnsignedBytes(), hn::Abs(inputs)),
        hn::IfNegativeThenNegOrUndefIfZero(inputs, hn::BitCast(SignedBytes(), right)));
    return hn::Add(sum, hn::WidenMulPairwiseAdd(Integers(), pairs, hn::Set(shorts, 1)));
  }

  HWY_INLINE Vector finish(Sum sum, std::size_t row, std::size_t column) const {
    return hn::Mul(hn::ConvertTo(Floats(), sum),
                   hn::Mul(splat(rows[row].scale), Whole{column}.load(column_scales)));
  }
};

void pack_fp32(View weight, float* panels) { pack_panels(weight.transposed(), panels); }

void pack_int8(View weight, float* panels, float* scales) {
  const std::size_t depth = hwy::DivCeil(weight.columns, 4);
  Scratch codes;
  for (std::size_t first = 0; first < weight.rows; first += panel_columns) {
    const View rows = weight.slice(first, panel_columns);
    codes.clear(rows.rows, depth);
    for (std::size_t row = 0; row < rows.rows; ++row)
      scales[first + row] =
          quantize(rows.data + row * rows.row_stride, rows.columns, weight_offset, codes.row(row)).scale;
    pack_panels(codes.view().transposed(), panels + first * depth);
  }
}

void multiply_packed_fp32(View input, const float* panels, std::size_t outputs, Destination product) {
  Prefetcher none;
  for (std::size_t column = 0; column < outputs; column += block_columns) {
    Destination part = product.from(0, column);
    for (std::size_t inner = 0; inner < input.columns; inner += block_depth, part.adds = true) {
      const Panels block{panels + column * input.columns + inner * panel_columns,
                         std::min(block_columns, outputs - column), input.columns};
      block.multiply(input.slice_columns(inner, block_depth), part, none, FloatDot());
    }
  }
}

void multiply_packed_int8(View input, const float* panels, const float* scales, std::size_t outputs,
                          Destination product) {
  thread_local Scratch codes;
  thread_local std::vector<RowScale> rows;
  const std::size_t depth = hwy::DivCeil(input.columns, 4);
  codes.reshape(input.rows, depth);
  rows.resize(input.rows);
  for (std::size_t row = 0; row < input.rows; ++row) {
    codes.row(row)[depth - 1] = 0;
    rows[row] = quantize(input.data + row * input.row_stride, input.columns, 0, codes.row(row));
  }

  // A sum is rounded once, so a block takes the whole depth and, if that is great, fewer columns.
  const std::size_t width =
      std::max<std::size_t>(std::min(block_columns, block_depth * block_columns / depth) / panel_columns, 1) *
      panel_columns;
  Prefetcher none;
  for (std::size_t column = 0; column < outputs; column += width)
    Panels{panels + column * depth, std::min(width, outputs - column), depth}.multiply(
        codes.view(), product.from(0, column), none, Int8Dot{rows.data(), scales + column});
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(pack_fp32);
HWY_EXPORT(pack_int8);
HWY_EXPORT(multiply_packed_fp32);
HWY_EXPORT(multiply_packed_int8);

namespace {

std::size_t depth_in_words(std::size_t inputs, WeightType type) {
  return type == WeightType::int8 ? hwy::DivCeil(inputs, 4) : inputs;
}

}  // namespace

PackedWeight::PackedWeight(View weight, WeightType type)
    : type_(type), inputs_(weight.columns), outputs_(weight.rows) {
  const std::size_t padded_outputs = hwy::RoundUpTo(outputs_, output_step);
  const std::size_t words = padded_outputs * depth_in_words(inputs_, type);
  panels_ = hwy::AllocateAligned<float>(words);
  if (!panels_) throw std::bad_alloc();
  std::fill_n(panels_.get(), words, 0);
  if (type == WeightType::fp32) {
    HWY_DYNAMIC_DISPATCH(pack_fp32)(weight, panels_.get());
  } else {
    scales_.resize(padded_outputs);
    HWY_DYNAMIC_DISPATCH(pack_int8)(weight, panels_.get(), scales_.data());
  }
}

void PackedWeight::multiply(View input, std::size_t first, std::size_t count, Destination product) const {
  const float* const panels = panels_.get() + first * depth_in_words(inputs_, type_);
  count = std::min(count, outputs_ - first);
  if (type_ == WeightType::fp32) {
    HWY_DYNAMIC_DISPATCH(multiply_packed_fp32)(input, panels, count, product);
  } else {
    HWY_DYNAMIC_DISPATCH(multiply_packed_int8)(input, panels, scales_.data() + first, count, product);
  }
}

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
