#include "merge/low_rank.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "merge/product.h"
#include "model/generated.h"
#include "support/parallel.h"

namespace ckpt {
namespace {

/// Calls `visit(row, column, line)` for each row, or part of one, among the values from element `first` on.
template <typename Visit>
void for_each_line(std::uint64_t first, std::span<float> values, std::uint64_t columns, Visit visit) {
  for (std::uint64_t row = first / columns, column = first % columns; !values.empty(); ++row, column = 0) {
    const std::size_t count = std::min<std::uint64_t>(values.size(), columns - column);
    visit(row, column, values.first(count));
    values = values.subspan(count);
  }
}

/// Summed in bands of rows whose size does not depend on the number of threads.
std::vector<double> squared_norms(const Tensor& weight, Outputs outputs, Progress& progress) {
  constexpr std::uint64_t most_bands = 64;
  const std::uint64_t rows = weight.shape[0];
  const std::uint64_t columns = weight.element_count() / rows;
  const std::uint64_t band_rows = std::max(rows / most_bands, fill_elements / columns) + 1;
  std::vector<std::vector<double>> bands((rows + band_rows - 1) / band_rows);
  parallel_for(bands.size(), [&](std::size_t band) {
    const std::uint64_t top = band * band_rows;
    const std::uint64_t height = std::min(band_rows, rows - top);
    std::vector<double>& sums = bands[band];
    sums.resize(outputs == Outputs::rows ? height : columns);
    const auto add_line = [&](std::uint64_t row, std::uint64_t column, std::span<float> line) {
      const auto square = [](double value) { return value * value; };
      if (outputs == Outputs::rows) {
        sums[row - top] += std::transform_reduce(line.begin(), line.end(), 0.0, std::plus(), square);
      } else {
        for (const float value : line) sums[column++] += square(value);
      }
    };
    const Scratch scratch;
    for_each_block(top * columns, height * columns, fill_elements,
                   [&](std::uint64_t first, std::size_t count) {
                     read_floats(weight, first, scratch.as<float>(count));
                     for_each_line(first, scratch.as<float>(count), columns, add_line);
                     progress.advance(count * sizeof(float));
                   });
  });
  std::vector<double> total(outputs == Outputs::rows ? 0 : columns);
  for (const std::vector<double>& sums : bands) {
    if (outputs == Outputs::rows) {
      total.insert(total.end(), sums.begin(), sums.end());
    } else {
      std::ranges::transform(total, sums, total.begin(), std::plus());
    }
  }
  return total;
}

}  // namespace

std::shared_ptr<const std::vector<float>> FactorCache::values_of(
    const std::shared_ptr<const Tensor>& factor) {
  constexpr std::size_t most_kept = 4;
  const std::lock_guard lock(mutex_);
  for (const auto& [known, values] : recent_) {
    if (known == factor) return values;
  }
  if (recent_.size() == most_kept) recent_.pop_front();
  auto values = std::make_shared<const std::vector<float>>(read_floats(*factor, 0, factor->element_count()));
  return recent_.emplace_back(factor, std::move(values)).second;
}

Tensor add_low_rank(const Tensor& weight, const Tensor& left, const Tensor& right, float scale,
                    std::shared_ptr<FactorCache> cache) {
  const std::size_t rank = right.shape[0];
  const std::size_t columns = right.element_count() / rank;
  const auto fill = [=, cache = std::move(cache), factor = std::make_shared<const Tensor>(right)](
                        std::uint64_t first, std::span<float> values) {
    read_floats(weight, first, values);
    const std::shared_ptr<const std::vector<float>> rights = cache->values_of(factor);
    // A part of a row, then whole rows, then a part again.
    while (!values.empty()) {
      const std::size_t column = first % columns;
      const std::size_t width = std::min(values.size(), columns - column);
      const std::size_t rows = width == columns ? values.size() / columns : 1;
      const std::vector<float> lefts = read_floats(left, first / columns * rank, rows * rank);
      simd::add_product(
          {lefts.data(), rights->data() + column, values.data(), rows, rank, width, columns, scale});
      first += rows * width;
      values = values.subspan(rows * width);
    }
  };
  return generated(weight.shape, {weight, left, right}, fill);
}

Tensor with_magnitude(const Tensor& weight, const Tensor& magnitude, Outputs outputs, Progress& progress) {
  const std::vector<double> squares = squared_norms(weight, outputs, progress);
  std::vector<float> factors = read_floats(magnitude, 0, squares.size());
  for (std::size_t output = 0; output < factors.size(); ++output)
    factors[output] = static_cast<float>(factors[output] / std::sqrt(squares[output]));
  const std::uint64_t columns = weight.element_count() / weight.shape[0];
  auto fill = [=, factors = std::move(factors)](std::uint64_t first, std::span<float> values) {
    read_floats(weight, first, values);
    for_each_line(first, values, columns,
                  [&](std::uint64_t row, std::uint64_t column, std::span<float> line) {
                    if (outputs == Outputs::rows) {
                      for (const float factor = factors[row]; float& value : line) value *= factor;
                    } else {
                      for (float& value : line) value *= factors[column++];
                    }
                  });
  };
  return generated(weight.shape, {weight, magnitude}, std::move(fill));
}

}  // namespace ckpt
