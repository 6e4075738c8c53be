#pragma once

#include "gpu/bands.h"
#include "gpu/dropout.h"

namespace ckpt::train::gpu {

inline std::int64_t count_blocks(const ResidualNorm& pass) { return pass.rows; }

/// It normalizes the sum as that was rounded, since the backward pass has no other.
template <typename Number, typename Block>
CKPT_DEVICE void execute(const ResidualNorm& pass, const Block& block) {
  constexpr float epsilon = 1e-5F;
  const std::int64_t first = block.index * pass.width;
  if (pass.sum) {
    const RowDropout drop(pass.mask, block.index);
    for_each_column(block, pass.width, [&](std::int64_t column) {
      const float term = load<Number>(pass.input, first + column) + load<Number>(pass.bias, column);
      store<Number>(pass.sum, first + column,
                    load<Number>(pass.residual, first + column) + drop(term, column));
    });
  }

  const void* const sums = pass.sum ? pass.sum : pass.input;
  const auto sum = [&](std::int64_t column) { return load<Number>(sums, first + column); };
  const auto width = static_cast<float>(pass.width);
  const float mean = reduce_columns(block, pass.width, sum) / width;
  const auto square = [&](std::int64_t column) { return (sum(column) - mean) * (sum(column) - mean); };
  const float inverse_deviation = 1 / sqrtf(reduce_columns(block, pass.width, square) / width + epsilon);
  for_each_column(block, pass.width, [&](std::int64_t column) {
    const float normalized = (sum(column) - mean) * inverse_deviation;
    store<Number>(pass.output, first + column,
                  load<Number>(pass.gain, column) * normalized + load<Number>(pass.shift, column));
    if (column > 0) return;
    pass.statistics[2 * block.index] = mean;
    pass.statistics[2 * block.index + 1] = inverse_deviation;
  });
}

inline std::int64_t count_blocks(const ResidualNormBackward& pass) { return count_bands(pass.forward.rows); }

/// A block takes the rows of one band in turn.
template <typename Number, typename Block>
CKPT_DEVICE void execute(const ResidualNormBackward& pass, const Block& block) {
  const ResidualNorm& forward = pass.forward;
  const void* const sums = forward.sum ? forward.sum : forward.input;
  const auto width = static_cast<float>(forward.width);
  const Band band(block.index, forward.rows);
  for (std::int64_t row = band.first; row < band.end; ++row) {
    const std::int64_t first = row * forward.width;
    const float mean = forward.statistics[2 * row];
    const float inverse_deviation = forward.statistics[2 * row + 1];
    const auto normalized = [&](std::int64_t column) {
      return (load<Number>(sums, first + column) - mean) * inverse_deviation;
    };
    const auto of_normalized = [&](std::int64_t column) {
      return load<Number>(pass.of_output, first + column) * load<Number>(forward.gain, column);
    };
    const auto product = [&](std::int64_t column) { return of_normalized(column) * normalized(column); };
    const float through_mean = reduce_columns(block, forward.width, of_normalized) / width;
    const float through_deviation = reduce_columns(block, forward.width, product) / width;

    const RowDropout drop(forward.mask, row);
    for_each_column(block, forward.width, [&](std::int64_t column) {
      const auto add_to_band = [&](std::int64_t part, float term) {
        float& sum = pass.bands[(part * block.count + block.index) * forward.width + column];
        sum = row == band.first ? term : sum + term;
      };
      const float of_output = load<Number>(pass.of_output, first + column);
      const float of_sum =
          inverse_deviation * (of_normalized(column) - through_mean - normalized(column) * through_deviation);
      const float of_input = drop(of_sum, column);
      add_to_band(0, of_output * normalized(column));
      add_to_band(1, of_output);
      add_to_band(2, of_input);
      store<Number>(pass.of_sum, first + column, of_sum);
      store<Number>(pass.of_input, first + column, of_input);
    });
  }
}

}  // namespace ckpt::train::gpu
