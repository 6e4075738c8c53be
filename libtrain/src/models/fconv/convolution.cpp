#include "models/fconv/convolution.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linalg_inv.h>
#include <ATen/ops/tensor.h>

#include <array>
#include <vector>

#include "nn/fused.h"
#include "nn/product.h"

namespace ckpt::train::fconv {
namespace {

/// Where the polynomials are evaluated, besides infinity. More points save more, and round worse.
constexpr std::array<double, 7> finite_points{0, 1, -1, 2, -2, 0.5, -0.5};
/// The inputs of a tile.
constexpr std::int64_t points = std::ssize(finite_points) + 1;

/// Below these sizes the transforms cost more than they save.
bool tiles_pay(std::int64_t tokens, at::IntArrayRef kernel) {
  return kernel[0] >= 3 && kernel[0] <= 6 && kernel[1] >= 64 && tokens >= 256;
}

/// Takes the coefficients of a polynomial to its values at the points.
at::Tensor evaluation(std::int64_t coefficients) {
  const at::Tensor powers = at::tensor(at::ArrayRef<double>(finite_points), at::kDouble)
                                .unsqueeze(1)
                                .pow(at::arange(coefficients, at::kDouble));
  at::Tensor matrix = at::constant_pad_nd(powers, {0, 0, 0, 1});
  matrix[-1][-1].fill_(1);
  return matrix;
}

/// Multiplies `matrix` with the first axis of `values`, which has three.
at::Tensor transform(const at::Tensor& matrix, const at::Tensor& values) {
  return matrix.to(values.options()).mm(values.flatten(1)).view({-1, values.size(1), values.size(2)});
}

/// Multiplies `tiles` [point, tile, channel] with the kernel's values at each point. Those are twice its
/// size, and quick to work out again, so they are not kept.
struct PointProducts : torch::autograd::Function<PointProducts> {
  static at::Tensor at_points(const at::Tensor& kernel) {
    return transform(evaluation(kernel.size(0)), widened(kernel));
  }

  static at::Tensor forward(AutogradContext* context, const at::Tensor& tiles, const at::Tensor& kernel) {
    context->save_for_backward({tiles, kernel});
    const at::Tensor factors = at_points(kernel);
    at::Tensor products = tiles.new_empty({points, tiles.size(1), kernel.size(2)});
    for (std::int64_t point = 0; point < points; ++point)
      multiply_into(products[point], tiles[point], factors[point], Write::over);
    return products;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& tiles = saved[0];
    const at::Tensor& kernel = saved[1];
    const at::Tensor of_tiles = tiles.new_empty(tiles.sizes());
    // Each point's values make way for their gradient.
    const at::Tensor factors = at_points(kernel);
    for (std::int64_t point = 0; point < points; ++point) {
      multiply_into(of_tiles[point], gradients[0][point], factors[point].t(), Write::over);
      multiply_into(factors[point], tiles[point].t(), gradients[0][point], Write::over);
    }
    return {of_tiles, transform(evaluation(kernel.size(0)).t(), factors)};
  }
};

/// As [window, place]: the tokens in windows of `size` that start every `step` tokens of each sequence.
at::Tensor window_indices(const Windows& windows, std::int64_t size, std::int64_t step, at::Device device) {
  std::vector<std::int64_t> indices;
  for (const auto& [first, length] : windows.sequences)
    for (std::int64_t start = -windows.lookback; start + windows.lookback < length; start += step)
      for (std::int64_t time = start; time < start + size; ++time)
        indices.push_back(time >= 0 && time < length ? first + time : no_row);
  return to_tensor(indices, device).view({-1, size});
}

/// Where each token lies among outputs [place, tile].
std::vector<std::int64_t> places_in_tiles(const Windows& windows, std::int64_t outputs, std::int64_t tiles) {
  std::vector<std::int64_t> places;
  std::int64_t first_tile = 0;
  for (const Span& sequence : windows.sequences) {
    for (std::int64_t time = 0; time < sequence.count; ++time)
      places.push_back(time % outputs * tiles + first_tile + time / outputs);
    first_tile += (sequence.count + outputs - 1) / outputs;
  }
  return places;
}

}  // namespace

at::Tensor rows_or_zeros(const at::Tensor& matrix, const at::Tensor& indices) {
  return at::constant_pad_nd(matrix, {0, 0, 1, 0})
      .index_select(0, indices.flatten().sub(no_row))
      .unflatten(0, indices.sizes());
}

at::Tensor convolve(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias,
                    const Windows& windows) {
  // Elsewhere products may run in half precision, which the transforms' rounding errors do not allow.
  const bool tiles = input.is_cpu() && tiles_pay(input.size(0), kernel.sizes());
  return (tiles ? convolve_in_tiles : convolve_plainly)(input, kernel, bias, windows);
}

at::Tensor convolve_plainly(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias,
                            const Windows& windows) {
  const at::Tensor indices = window_indices(windows, kernel.size(0), 1, input.device());
  return apply_kernel(rows_or_zeros(input, indices), kernel, bias);
}

at::Tensor convolve_in_tiles(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias,
                             const Windows& windows) {
  // To multiply polynomials is to evaluate both, multiply the values and interpolate. This is the transpose.
  const std::int64_t outputs = points + 1 - kernel.size(0);
  const at::Tensor tiles =
      rows_or_zeros(input.to(at::kFloat), window_indices(windows, points, outputs, input.device()).t());
  const at::Tensor products =
      PointProducts::apply(transform(at::linalg_inv(evaluation(points)).t(), tiles), kernel);
  return transform(evaluation(outputs).t(), products)
      .flatten(0, 1)
      .index_select(0, to_tensor(places_in_tiles(windows, outputs, tiles.size(1)), input.device()))
      .add_(bias)
      .to(input.scalar_type());
}

at::Tensor apply_kernel(const at::Tensor& windows, const at::Tensor& kernel, const at::Tensor& bias) {
  return train::linear(windows.flatten(1), kernel.flatten(0, 1).t(), bias);
}

ConvolutionBytes convolution_bytes(std::int64_t tokens, at::IntArrayRef kernel, std::int64_t element_bytes) {
  constexpr std::int64_t fp32_bytes = sizeof(float);
  const std::int64_t taps = kernel[0], inputs = kernel[1], outputs = kernel[2];
  if (!tiles_pay(tokens, kernel))
    return {tokens * taps * inputs * element_bytes, (tokens + outputs) * taps * inputs * fp32_bytes};
  const std::int64_t tiles = tokens / (points + 1 - taps);
  return {points * tiles * inputs * fp32_bytes,
          ((points + taps) * inputs * outputs + points * tiles * (inputs + outputs)) * fp32_bytes};
}

}  // namespace ckpt::train::fconv
