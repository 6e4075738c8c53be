// The matrix products in Highway. Sizes are ragged, and some pass a block's depth or width.

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

#include "kernels/packed.h"
#include "kernels/product.h"
#include "trial.h"

namespace ckpt::harness {
namespace {

using train::kernels::PackedWeight;
using train::kernels::WeightType;
using Sizes = std::array<std::size_t, 3>;

constexpr std::array product_sizes = {Sizes{1, 1, 1}, Sizes{5, 3, 7}, Sizes{103, 515, 19}, Sizes{13, 30, 531},
                                      Sizes{7, 1100, 70}};

template <typename Element>
train::kernels::MatrixView<Element> view_of(const Array& matrix, std::size_t height, std::size_t width,
                                            bool is_turned = false) {
  return {static_cast<const Element*>(matrix.data()), height, width, is_turned ? 1 : width,
          is_turned ? height : 1};
}

void add_product(const Doubles& left, bool turns_left, const Doubles& right, bool turns_right, Sizes sizes,
                 Doubles& sums) {
  const auto [rows, depth, columns] = sizes;
  for (std::size_t i = 0; i < rows; ++i)
    for (std::size_t j = 0; j < columns; ++j)
      for (std::size_t k = 0; k < depth; ++k)
        sums[i * columns + j] += left[turns_left ? k * rows + i : i * depth + k] *
                                 right[turns_right ? j * depth + k : k * columns + j];
}

template <typename Element, DType Type>
void check_product(Trial& trial) {
  for (const Sizes& sizes : product_sizes) {
    const auto [rows, depth, columns] = sizes;
    for (int layout = 0; layout < 8; ++layout) {
      trial.start(std::format("{} x {} x {}, layout {}", rows, depth, columns, layout));
      const bool turns_left = layout & 1, turns_right = layout & 2, adds = layout & 4;
      const Array left = trial.array(trial.draw(rows * depth), Type);
      const Array right = trial.array(trial.draw(depth * columns), Type);
      const Array product = adds ? trial.random(rows * columns) : trial.blank(rows * columns);
      Doubles expected = adds ? product.values() : Doubles(rows * columns);
      add_product(left.values(), turns_left, right.values(), turns_right, sizes, expected);
      train::kernels::multiply_matrices(view_of<Element>(left, rows, depth, turns_left),
                                        view_of<Element>(right, depth, columns, turns_right),
                                        {product.floats(), columns, adds});
      trial.expect("product", product, expected);
    }
  }
}

/// Rows that lie near int8 codes of a scale of their own, and the same rows on those codes.
std::pair<Doubles, Doubles> draw_near_codes(Trial& trial, std::size_t rows, std::size_t width) {
  Doubles near = trial.draw(rows * width, 0.4), exact = trial.draw(rows * width, 126);
  for (std::size_t at = 0; at < near.size(); ++at) {
    const double scale = static_cast<double>((at / width + 1) % 5) / 127;
    // Runs of the largest code would saturate a sum in 16 bits.
    const bool is_largest = at % width < 4;
    const double code = is_largest ? (at / width % 2 == 0 ? 127 : -127) : std::round(exact[at]);
    exact[at] = scale * code;
    near[at] = scale * (is_largest ? code : code + near[at]);
  }
  return {near, exact};
}

template <WeightType Type>
void check_packed_product(Trial& trial) {
  for (const Sizes& sizes : product_sizes) {
    const auto [rows, depth, columns] = sizes;
    trial.start(std::format("{} x {} x {}", rows, depth, columns));
    const auto [near_inputs, coded_inputs] = draw_near_codes(trial, rows, depth);
    const auto [near_weights, coded_weights] = draw_near_codes(trial, columns, depth);
    const Array input = trial.array(near_inputs), weight = trial.array(near_weights);
    Doubles expected(rows * columns);
    add_product(Type == WeightType::int8 ? coded_inputs : input.values(), false,
                Type == WeightType::int8 ? coded_weights : weight.values(), true, sizes, expected);

    const PackedWeight packed(view_of<float>(weight, columns, depth), Type);
    const Array product = trial.blank(rows * columns);
    const auto multiply = [&](std::size_t first, std::size_t count) {
      packed.multiply(view_of<float>(input, sizes[0], sizes[1]), first, count,
                      {product.floats() + first, sizes[2]});
    };
    multiply(0, PackedWeight::output_step);
    if (columns > PackedWeight::output_step) multiply(PackedWeight::output_step, columns);
    trial.expect("product", product, expected);

    input.floats()[depth - 1] = NAN;
    multiply(0, columns);
    trial.expect("a NaN reaches its row", std::isnan(product.floats()[columns - 1]));
  }
}

const Operation cpu_products[] = {
    {Family::cpu, "product", check_product<float, DType::fp32>},
    {Family::cpu, "bf16 product", check_product<std::uint16_t, DType::bf16>},
    {Family::cpu, "packed product", check_packed_product<WeightType::fp32>},
    {Family::cpu, "int8 product", check_packed_product<WeightType::int8>},
};

}  // namespace
}  // namespace ckpt::harness
