#pragma once

#include "gpu/bands.h"
#include "gpu/dropout.h"

namespace ckpt::train::gpu {

inline std::int64_t count_blocks(const ResidualNorm& pass) { return pass.rows; }

/// It normalizes the sum as that was rounded, since the backward pass has no other.
template <typename Number, typename Block>
CKPT_DEVICE void execute(const ResidualNorm& pass, const Block& block) {
  constexpr float epsilon = 1e-5F;
  const auto row_of = [&](const void* matrix) { return Row<Number>(matrix, block.index, pass.width); };
  if (pass.sum) {
    const RowDropout drop(pass.mask, block.index);
    for_each_pack(block, pass.width, [&](Columns columns) {
      const Pack input = row_of(pass.input).load(columns), bias = Row<Number>(pass.bias).load(columns);
      Pack sum = row_of(pass.residual).load(columns);
      columns.for_each_lane(
          [&](int lane) { sum[lane] += drop(input[lane] + bias[lane], columns.first + lane); });
      row_of(pass.sum).store(columns, sum);
    });
  }

  const Row<Number> sums = row_of(pass.sum ? pass.sum : pass.input);
  const auto mean_of = [&](auto term) {
    const auto add_terms = [&](Columns columns, Floats<1>& total) {
      const Pack sum = sums.load(columns);
      columns.for_each_lane([&](int lane) { total[0] += term(sum[lane]); });
    };
    return reduce_packs(block, pass.width, Floats<1>(), add_terms)[0] / static_cast<float>(pass.width);
  };
  const float mean = mean_of([](float sum) { return sum; });
  const float variance = mean_of([&](float sum) { return (sum - mean) * (sum - mean); });
  const float inverse_deviation = 1 / sqrtf(variance + epsilon);
  for_each_pack(block, pass.width, [&](Columns columns) {
    const Pack sum = sums.load(columns), gain = Row<Number>(pass.gain).load(columns);
    Pack output = Row<Number>(pass.shift).load(columns);
    columns.for_each_lane(
        [&](int lane) { output[lane] += gain[lane] * ((sum[lane] - mean) * inverse_deviation); });
    row_of(pass.output).store(columns, output);
    if (columns.first > 0) return;
    pass.statistics[2 * block.index] = mean;
    pass.statistics[2 * block.index + 1] = inverse_deviation;
  });
}

inline std::int64_t count_blocks(const ResidualNormBackward& pass) { return count_bands(pass.forward.rows); }

/// A block takes one band. It sums along all its rows at once, and then each thread walks down its packs.
template <typename Number, typename Block>
CKPT_DEVICE void execute(const ResidualNormBackward& pass, const Block& block) {
  const ResidualNorm& forward = pass.forward;
  const Band band(block.index, forward.rows);
  const auto row_of = [&](const void* matrix, std::int64_t row) {
    return Row<Number>(matrix, row, forward.width);
  };
  const auto for_each_row = [&](Columns columns, auto visit) {
    CKPT_UNROLL
    for (int offset = 0; offset < band_rows; ++offset) {
      const std::int64_t row = band.first + offset;
      if (row >= band.end) break;
      const float mean = forward.statistics[2 * row], inverse_deviation = forward.statistics[2 * row + 1];
      Pack normalized = row_of(forward.sum ? forward.sum : forward.input, row).load(columns);
      columns.for_each_lane(
          [&](int lane) { normalized[lane] = (normalized[lane] - mean) * inverse_deviation; });
      visit(offset, normalized, row_of(pass.of_output, row).load(columns));
    }
  };

  // For each row, the gradient that passes through its mean, and that which passes through its deviation.
  using RowSums = Floats<2 * band_rows>;
  const RowSums through = reduce_packs(block, forward.width, RowSums(), [&](Columns columns, RowSums& sums) {
    const Pack gain = Row<Number>(forward.gain).load(columns);
    for_each_row(columns, [&](int offset, const Pack& normalized, const Pack& of_output) {
      columns.for_each_lane([&](int lane) {
        sums[2 * offset] += of_output[lane] * gain[lane];
        sums[2 * offset + 1] += of_output[lane] * gain[lane] * normalized[lane];
      });
    });
  });

  const float share = 1 / static_cast<float>(forward.width);
  for_each_pack(block, forward.width, [&](Columns columns) {
    const Pack gain = Row<Number>(forward.gain).load(columns);
    Pack of_gain, of_shift, of_bias;
    for_each_row(columns, [&](int offset, const Pack& normalized, const Pack& of_output) {
      const std::int64_t row = band.first + offset;
      const float inverse_deviation = forward.statistics[2 * row + 1];
      const RowDropout drop(forward.mask, row);
      Pack of_sum, of_input;
      columns.for_each_lane([&](int lane) {
        const float shared = share * (through[2 * offset] + normalized[lane] * through[2 * offset + 1]);
        of_sum[lane] = inverse_deviation * (of_output[lane] * gain[lane] - shared);
        of_input[lane] = drop(of_sum[lane], columns.first + lane);
        of_gain[lane] += of_output[lane] * normalized[lane];
        of_shift[lane] += of_output[lane];
        of_bias[lane] += of_input[lane];
      });
      row_of(pass.of_sum, row).store(columns, of_sum);
      row_of(pass.of_input, row).store(columns, of_input);
    });
    Row<float>(pass.bands, block.index, forward.width).store(columns, of_gain);
    Row<float>(pass.bands, block.count + block.index, forward.width).store(columns, of_shift);
    Row<float>(pass.bands, 2 * block.count + block.index, forward.width).store(columns, of_bias);
  });
}

}  // namespace ckpt::train::gpu
