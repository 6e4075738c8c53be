#pragma once

#include <numbers>

#include "gpu/bands.h"
#include "gpu/dropout.h"

namespace ckpt::train::gpu {

struct Activated {
  float value;
  float slope;
};

/// NaN stays NaN, so that an overflow reaches the loss scaler.
CKPT_DEVICE Activated activate(float x, Activation activation) {
  constexpr float root_half = 1 / std::numbers::sqrt2_v<float>;
  constexpr float normal_peak = std::numbers::inv_sqrtpi_v<float> * root_half;
  const float positive = x < 0 ? 0 : x;
  switch (activation) {
    case Activation::relu: return {positive, x > 0 ? 1.0F : 0.0F};
    case Activation::relu_squared: return {positive * positive, 2 * positive};
    case Activation::gelu: {
      const float below = erfcf(-x * root_half) / 2;
      return {x * below, below + x * normal_peak * expf(-x * x / 2)};
    }
    case Activation::gelu_tanh: {
      constexpr float cubic = 0.044715F;
      const float bent = tanhf(2 * normal_peak * x * (1 + cubic * x * x));
      const float below = (1 + bent) / 2;
      return {x * below, below + x * normal_peak * (1 - bent * bent) * (1 + 3 * cubic * x * x)};
    }
    case Activation::swish: {
      const float gate = 1 / (1 + expf(-x));
      return {x * gate, gate * (1 + x * (1 - gate))};
    }
    case Activation::tanh: {
      const float bent = tanhf(x);
      return {bent, 1 - bent * bent};
    }
    case Activation::linear: break;
  }
  return {x, 1};
}

inline std::int64_t count_blocks(const BiasActivation& pass) { return pass.rows; }

template <typename Number, typename Block>
CKPT_DEVICE void execute(const BiasActivation& pass, const Block& block) {
  const auto row_of = [&](const void* matrix) { return Row<Number>(matrix, block.index, pass.width); };
  const RowDropout drop(pass.mask, block.index);
  for_each_pack(block, pass.width, [&](Columns columns) {
    const Pack input = row_of(pass.input).load(columns), bias = Row<Number>(pass.bias).load(columns);
    Pack output = row_of(pass.residual).load(columns);
    columns.for_each_lane([&](int lane) {
      output[lane] += drop(activate(input[lane] + bias[lane], pass.activation).value, columns.first + lane);
    });
    row_of(pass.output).store(columns, output);
  });
}

inline std::int64_t count_blocks(const BiasActivationBackward& pass) {
  return count_tiles(count_bands(pass.forward.rows) * count_packs(pass.forward.width));
}

/// A thread walks down one pack of one band.
template <typename Number, typename Block>
CKPT_DEVICE void execute(const BiasActivationBackward& pass, const Block& block) {
  const BiasActivation& forward = pass.forward;
  const void* const inputs = forward.activation == Activation::linear ? nullptr : forward.input;
  block.run([&](int thread) {
    const std::int64_t place = block.index * block_threads + thread;
    const std::int64_t band_index = place / count_packs(forward.width);
    const Columns columns(place % count_packs(forward.width), forward.width);
    const Band band(band_index, forward.rows);
    if (band.first >= forward.rows) return;
    const Pack bias = Row<Number>(forward.bias).load(columns);
    Pack sum;
    for (std::int64_t row = band.first; row < band.end; ++row) {
      const auto row_of = [&](const void* matrix) { return Row<Number>(matrix, row, forward.width); };
      const Pack input = row_of(inputs).load(columns);
      Pack gradient = row_of(pass.of_output).load(columns);
      const RowDropout drop(forward.mask, row);
      columns.for_each_lane([&](int lane) {
        const float slope = activate(input[lane] + bias[lane], forward.activation).slope;
        gradient[lane] = drop(gradient[lane], columns.first + lane) * slope;
        sum[lane] += gradient[lane];
      });
      row_of(pass.of_input).store(columns, gradient);
    }
    Row<float>(pass.bands, band_index, forward.width).store(columns, sum);
  });
}

}  // namespace ckpt::train::gpu
