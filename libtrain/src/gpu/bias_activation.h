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
  const RowDropout drop(pass.mask, block.index);
  for_each_column(block, pass.width, [&](std::int64_t column) {
    const std::int64_t at = block.index * pass.width + column;
    const float x = load<Number>(pass.input, at) + load<Number>(pass.bias, column);
    store<Number>(pass.output, at,
                  load<Number>(pass.residual, at) + drop(activate(x, pass.activation).value, column));
  });
}

inline std::int64_t count_blocks(const BiasActivationBackward& pass) {
  return count_tiles(count_bands(pass.forward.rows) * pass.forward.width);
}

/// A thread walks down one column of one band.
template <typename Number, typename Block>
CKPT_DEVICE void execute(const BiasActivationBackward& pass, const Block& block) {
  const BiasActivation& forward = pass.forward;
  block.run([&](int thread) {
    const std::int64_t place = block.index * block_threads + thread;
    const std::int64_t column = place % forward.width;
    const Band band(place / forward.width, forward.rows);
    if (band.first >= forward.rows) return;
    const float bias = load<Number>(forward.bias, column);
    float sum = 0;
    for (std::int64_t row = band.first; row < band.end; ++row) {
      const std::int64_t at = row * forward.width + column;
      float gradient = RowDropout(forward.mask, row)(load<Number>(pass.of_output, at), column);
      if (forward.activation != Activation::linear)
        gradient *= activate(load<Number>(forward.input, at) + bias, forward.activation).slope;
      store<Number>(pass.of_input, at, gradient);
      sum += gradient;
    }
    store<float>(pass.bands, place, sum);
  });
}

}  // namespace ckpt::train::gpu
