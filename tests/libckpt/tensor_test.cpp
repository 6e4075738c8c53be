#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <random>

#include "ckpt/inspect.h"
#include "kernels/simd.h"
#include "support/testing.h"

namespace ckpt::testing {
namespace {

template <typename Check>
void on_every_instruction_set(Check check) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Rounding by its definition: to the nearest multiple of the format's step at this magnitude, ties to even.
float rounded(float value, int mantissa_bits, int least_exponent, double largest) {
  int exponent = 0;
  std::frexp(value, &exponent);
  const double step = std::ldexp(1.0, std::max(exponent - 1, least_exponent) - mantissa_bits);
  const double nearest = std::nearbyint(value / step) * step;
  return std::abs(nearest) > largest ? std::copysign(INFINITY, value) : static_cast<float>(nearest);
}

TEST(Cast, RoundsToNearestEvenAtEveryBoundaryOnEveryInstructionSet) {
  std::vector<float> values;
  for (std::uint32_t high = 0; high < 1 << 16; ++high) {
    for (const std::uint32_t low : {0x0000, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xF000}) {
      if (const auto value = std::bit_cast<float>(high << 16 | low); std::isfinite(value))
        values.push_back(value);
    }
  }
  values.push_back(1);  // an odd count, for the loop's tail
  std::vector<float> halves;
  std::vector<float> bfloats;
  for (const float value : values) {
    halves.push_back(rounded(value, 10, -14, 65504));
    bfloats.push_back(rounded(value, 7, -126, 0x1.FEp127));
  }
  on_every_instruction_set([&] {
    EXPECT_TRUE(bytes_of(cast(cast(floats(values), DType::float16), DType::float32)) ==
                bytes_of(floats(halves)));
    EXPECT_TRUE(bytes_of(cast(cast(floats(values), DType::bfloat16), DType::float32)) ==
                bytes_of(floats(bfloats)));
  });
}

TEST(Cast, SurveyCountsOverflowAndUnderflowButNotWhatWasInfiniteAlready) {
  std::vector<float> values(35, 1.0F);
  values[0] = 70000;
  values[9] = INFINITY;
  values[10] = NAN;
  values[20] = 1e-30F;
  values[33] = -65520;
  values[34] = 2049;
  on_every_instruction_set([&] {
    const simd::Rounding half = simd::survey_half(values.data(), values.size());
    EXPECT_EQ(half.overflows, 2U);
    EXPECT_EQ(half.underflows, 1U);
    EXPECT_EQ(half.max_error, 1);
    const simd::Rounding bfloat = simd::survey_bfloat(values.data(), values.size());
    EXPECT_EQ(bfloat.overflows, 0U);
    EXPECT_EQ(bfloat.max_error, 70144 - 70000);
  });
}

TEST(Kernels, SumsAgreeWithArithmeticOnEveryInstructionSet) {
  const std::vector<float> a = values_in(ramp({101}));
  const std::vector<float> b = values_in(ramp({101}, 2));
  on_every_instruction_set([&] {
    const simd::Products products = simd::products(a.data(), b.data(), a.size());
    EXPECT_EQ(products.max_difference, 2);
    EXPECT_EQ(products.difference_squares, 404);
    EXPECT_EQ(products.a_squares, 338350);
    EXPECT_EQ(products.dot, 338350 + 2 * 5050);

    std::vector<double> sums(a.size());
    std::vector<float> means(a.size());
    simd::accumulate(a.data(), sums.data(), a.size());
    simd::accumulate(b.data(), sums.data(), b.size());
    simd::divide(sums.data(), 2, means.data(), means.size());
    EXPECT_EQ(means, values_in(ramp({101}, 1)));

    const Statistics stats = *statistics(ramp({101}, 1e6));
    EXPECT_DOUBLE_EQ(stats.mean, 1e6 + 50);
    EXPECT_DOUBLE_EQ(stats.deviation, std::sqrt(850));
  });
}

TEST(Statistics, LeaveOutAndCountWhatIsNotFinite) {
  const Statistics stats = *statistics(floats({0, 2, NAN, -INFINITY, INFINITY, 4}));
  EXPECT_EQ(std::tuple(stats.min, stats.max, stats.mean), std::tuple(0, 4, 2));
  EXPECT_EQ(std::tuple(stats.zeros, stats.nans, stats.infinities), std::tuple(1U, 1U, 2U));
  EXPECT_TRUE(std::isnan(statistics(floats({NAN}))->mean));
}

TEST(Statistics, OfAHugeRepeatComeFromItsOneStoredValue) {
  const Tensor huge{DType::float32, {1 << 30, 1 << 20}, {0, 0}, 0, floats({0}).storage};
  EXPECT_EQ(statistics(huge)->zeros, std::uint64_t{1} << 50);
}

TEST(Tensor, ReadsAnyRangeOfAnyStridedView) {
  const Tensor base = ramp({400'000});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (int trial = 0; trial < 300; ++trial) {
    Tensor view{DType::float32, {}, {}, static_cast<std::int64_t>(random() % 100), base.storage};
    for (auto rank = random() % 5; rank > 0; --rank) {
      view.shape.push_back(1 + static_cast<std::int64_t>(random() % 6));
      view.strides.push_back(static_cast<std::int64_t>(random() % (random() % 2 == 0 ? 4 : 19'000)));
    }
    const std::uint64_t first = random() % view.element_count();
    std::vector<float> values(1 + random() % (view.element_count() - first));
    view.read(first, as_writable_bytes(std::span(values)));
    for (std::size_t at = 0; at < values.size(); ++at) {
      std::int64_t expected = view.offset;
      auto rest = static_cast<std::int64_t>(first + at);
      for (std::size_t axis = view.shape.size(); axis-- > 0; rest /= view.shape[axis])
        expected += rest % view.shape[axis] * view.strides[axis];
      ASSERT_EQ(values[at], expected) << "trial " << trial;
    }
  }
}

TEST(Tensor, ThatLeavesItsStorageIsRefused) {
  const StoragePtr storage = ramp({10}).storage;
  EXPECT_NO_THROW(check_view({DType::float32, {7}, {1}, 3, storage}));
  EXPECT_THROW(check_view({DType::float32, {8}, {1}, 3, storage}), Error);
  EXPECT_THROW(check_view({DType::float32, {2}, {-1}, 3, storage}), Error);
  EXPECT_THROW(check_view({DType::float32, {-1}, {1}, 0, storage}), Error);
  EXPECT_THROW(check_view({DType::float32, {3}, {INT64_MAX}, 0, storage}), Error);
  EXPECT_THROW(check_view({DType::float32, {INT64_MAX, 4}, {0, 0}, 0, storage}), Error);
  EXPECT_TRUE(mentions(error_of([&] { make_tensor(DType::float32, Shape(65, 1), storage); }), "limit of 64"));
}

TEST(Storage, ComputedByElementServesRangesThatCutElements) {
  const StoragePtr wide = cast(ramp({9}), DType::float64).storage;
  EXPECT_EQ(read_bytes(*wide, 3, 50), read_all(*wide).substr(3, 50));
}

}  // namespace
}  // namespace ckpt::testing
