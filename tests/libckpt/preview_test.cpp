#include "ckpt/preview.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

namespace ckpt {
namespace {

using Counts = std::vector<std::uint64_t>;
using Values = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor doubles(Shape shape, const Values& values) {
  std::string bytes(values.size() * sizeof(double), '\0');
  std::ranges::copy(std::as_bytes(std::span(values)), reinterpret_cast<std::byte*>(bytes.data()));
  return make_tensor(DType::float64, std::move(shape), make_storage(std::move(bytes)));
}

TEST(Preview, ASmallMatrixIsItsOwnHeatMap) {
  const Values values = {-4, -1, 0, 1, 3, 4};
  const Preview result = preview(cast(doubles({2, 3}, values), DType::float16), {.bins = 4}).value();
  EXPECT_EQ(result.histogram, (Counts{1, 1, 2, 2}));
  EXPECT_EQ(result.heat_map.rows, 2U);
  EXPECT_EQ(result.heat_map.columns, 3U);
  EXPECT_FALSE(result.heat_map.pooled);
  EXPECT_EQ(result.heat_map.cells, values);
}

TEST(Preview, UnevenBlocksOfALargeTensorPoolToTheirRootMeanSquare) {
  constexpr std::size_t rows = 7;
  constexpr std::size_t columns = 50'003;
  Values values(rows * columns);
  Values squares(9);
  Values sizes(9);
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = std::sin(index) * static_cast<double>(index);
    const std::size_t row = index / columns;
    const std::size_t column = index % columns;
    const std::size_t cell = 3 * ((row >= 2) + (row >= 4)) + (column >= 16'667) + (column >= 33'335);
    squares[cell] += values[index] * values[index];
    ++sizes[cell];
  }
  const Preview result = preview(doubles({1, rows, columns, 1}, values), {.cells = 3}).value();
  ASSERT_TRUE(result.heat_map.pooled);
  ASSERT_EQ(result.heat_map.cells.size(), 9U);
  for (std::size_t cell = 0; cell < 9; ++cell)
    EXPECT_NEAR(result.heat_map.cells[cell], std::sqrt(squares[cell] / sizes[cell]), 1e-6);
  EXPECT_EQ(std::reduce(result.histogram.begin(), result.histogram.end()), values.size());
}

TEST(Preview, FollowsTheStridesOfAView) {
  Tensor transposed = doubles({3, 2}, {1, 2, 3, 4, 5, 6});
  transposed.strides = {1, 3};
  EXPECT_EQ(preview(transposed)->heat_map.cells, (Values{1, 4, 2, 5, 3, 6}));
}

TEST(Preview, ValuesThatAreNotFiniteLeaveHolesAndAreInNoBin) {
  const Preview result = preview(doubles({4}, {1, infinity, std::nan(""), 2}), {.bins = 2}).value();
  EXPECT_EQ(result.histogram, (Counts{1, 1}));
  EXPECT_EQ(result.heat_map.rows, 1U);
  EXPECT_TRUE(std::isnan(result.heat_map.cells[1]) && std::isnan(result.heat_map.cells[2]));
  EXPECT_EQ(result.heat_map.cells[3], 2);
  EXPECT_TRUE(preview(doubles({}, {infinity}))->histogram.empty());
}

TEST(Preview, SeveralShareTheirBins) {
  const std::vector<Tensor> tensors = {doubles({3}, {0, 1, 3}), Tensor(), doubles({2}, {8, 8})};
  const auto results = previews(tensors, {.bins = 4});
  EXPECT_EQ(results[0]->histogram, (Counts{2, 1, 0, 0}));
  EXPECT_FALSE(results[1]);
  EXPECT_EQ(results[2]->histogram, (Counts{0, 0, 0, 2}));
  EXPECT_EQ(results[2]->low, 0);
  EXPECT_EQ(results[2]->statistics.min, 8);
}

TEST(Preview, AConstantHasOneBin) { EXPECT_EQ(preview(doubles({3}, {0, 0, 0}))->histogram, Counts{3}); }

TEST(Preview, TheWidestRangeDoesNotOverflow) {
  constexpr double huge = std::numeric_limits<double>::max();
  const Preview result = preview(doubles({2}, {-huge, huge}), {.bins = 3, .cells = 1}).value();
  EXPECT_EQ(result.histogram, (Counts{1, 0, 1}));
  EXPECT_EQ(result.heat_map.cells, Values{huge});
}

TEST(Preview, IsNullForWhatHasNoRealValuesToRead) {
  EXPECT_FALSE(preview(Tensor()));
  EXPECT_FALSE(preview(doubles({0, 3}, {})));
  EXPECT_FALSE(preview(make_tensor(DType::complex64, {1}, make_storage(std::string(8, '\0')))));
  Tensor vast = doubles({1}, {1});
  vast.shape = {std::int64_t{1} << 50};
  vast.strides = {0};
  EXPECT_FALSE(preview(vast));
}

TEST(Preview, StopsWhenCancelledAndRefusesNoBins) {
  Progress progress;
  progress.cancel();
  EXPECT_THROW(preview(doubles({2}, {1, 2}), {}, progress), Cancelled);
  EXPECT_THROW(preview(doubles({2}, {1, 2}), {.bins = 0}), Error);
}

}  // namespace
}  // namespace ckpt
