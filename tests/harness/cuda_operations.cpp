// The CUDA kernels. Shapes fall short of a block of threads and of a band of rows, and reach beyond both.

#include <format>

#include "inputs.h"
#include "kernels/epilogue.h"
#include "twins.h"

namespace ckpt::harness {
namespace {

using train::Activation;
using train::kernels::DropoutMask;

/// Which terms a matrix of which shape meets.
struct Layout {
  std::int64_t rows;
  std::int64_t width;
  bool has_terms;
  float dropout;

  std::int64_t size() const { return rows * width; }
  DropoutMask mask() const { return {dropout, dropout_key}; }
  std::string name() const { return std::format("{} x {}, dropout {}", rows, width, dropout); }
};

constexpr Layout layouts[] = {
    {1, 5, true, 0}, {16, 256, false, 0}, {37, 523, true, 0.3F}, {9, 1040, true, 0.1F}, {1031, 8, true, 0}};

/// By the CPU's kernel, since both must drop the same elements.
Doubles row_factors(Trial& trial, const Layout& layout) {
  std::vector<float> probe(layout.size(), 1);
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    float* const ones = probe.data() + row * layout.width;
    train::kernels::apply_epilogue(
        {.width = static_cast<std::size_t>(layout.width), .input = ones, .output = ones},
        train::kernels::FusedActivation::none, layout.mask()[row]);
  }
  return dropout_factors(trial, {probe.begin(), probe.end()}, layout.dropout);
}

/// Adds the bands to gradients that hold something already, as those of the `parameters` must.
void check_bands(Trial& trial, const Layout& layout, const Array& bands,
                 const std::vector<Reals>& parameters) {
  gpu::AddBands add{gpu::count_bands(layout.rows), layout.width, std::ssize(parameters), bands.floats()};
  std::vector<std::pair<Array, Doubles>> expectations;
  for (std::size_t part = 0; part < parameters.size(); ++part) {
    if (parameters[part].empty()) continue;
    const Array gradient = trial.random(layout.width);
    add.gradients[part] = gradient.data();
    expectations.emplace_back(gradient, plus(gradients_of(parameters[part]), gradient.values()));
  }
  trial.run(add);
  for (const auto& [gradient, expected] : expectations)
    trial.expect("a parameter's gradient", gradient, expected);
}

void check_bias_activation(Trial& trial, const Layout& layout, Activation activation) {
  const Array input = trial.random(layout.size(), 4), output = trial.blank(layout.size());
  const Array bias = layout.has_terms ? trial.random(layout.width) : Array();
  const Array residual = layout.has_terms ? trial.random(layout.size()) : Array();
  const gpu::BiasActivation forward{layout.rows,  layout.width, activation,      layout.mask(),
                                    input.data(), bias.data(),  residual.data(), output.data()};
  trial.run(forward);
  const Reals x = input.reals(), b = bias.reals();
  const Reals y = twin::epilogue(x, b, activation, row_factors(trial, layout), residual.reals());
  trial.expect("output", output, values_of(y));

  const Array of_output = trial.random(layout.size()), of_input = trial.blank(layout.size());
  const Array bands = trial.blank(gpu::count_bands(layout.rows) * layout.width, DType::fp32);
  trial.run(gpu::BiasActivationBackward{forward, of_output.data(), of_input.data(), bands.floats()});
  Real::differentiate(y, of_output.values());
  trial.expect("of_input", of_input, gradients_of(x));
  check_bands(trial, layout, bands, {b});
}

void check_activations(Trial& trial) {
  using enum Activation;
  for (const Activation activation : {linear, relu, relu_squared, gelu, gelu_tanh, swish, tanh}) {
    for (const Layout& layout : layouts) {
      trial.start(std::format("activation {}, {}", static_cast<int>(activation), layout.name()));
      check_bias_activation(trial, layout, activation);
    }
  }
}

void check_residual_norm(Trial& trial) {
  for (const Layout& layout : layouts) {
    trial.start(layout.name());
    const auto term = [&](std::int64_t size) { return layout.has_terms ? trial.random(size) : Array(); };
    // Without terms the rows are so flat that epsilon counts.
    const Array input = trial.random(layout.size(), layout.has_terms ? 2 : 0.01);
    const Array bias = term(layout.width), residual = term(layout.size()), sum = term(layout.size());
    const Array gain = trial.random(layout.width, 2), shift = trial.random(layout.width);
    const Array output = trial.blank(layout.size()), statistics = trial.blank(2 * layout.rows, DType::fp32);
    const gpu::ResidualNorm forward{layout.rows, layout.width,    layout.mask(),      input.data(),
                                    bias.data(), residual.data(), gain.data(),        shift.data(),
                                    sum.data(),  output.data(),   statistics.floats()};
    trial.run(forward);
    const Reals x = input.reals(), b = bias.reals(), g = gain.reals(), s = shift.reals();
    Reals sums = twin::epilogue(x, b, Activation::linear, row_factors(trial, layout), residual.reals());
    if (layout.has_terms) {
      trial.expect("sum", sum, values_of(sums));
      const Doubles rounded = sum.values();
      for (std::size_t at = 0; at < sums.size(); ++at) sums[at] = sums[at].mapped(rounded[at], 1);
    }
    const Reals y = twin::layer_norm(sums, g, s);
    trial.expect("output", output, values_of(y));

    const Array of_output = trial.random(layout.size());
    const Array of_sum = trial.blank(layout.size()), of_input = trial.blank(layout.size());
    const Array bands = trial.blank(3 * gpu::count_bands(layout.rows) * layout.width, DType::fp32);
    trial.run(
        gpu::ResidualNormBackward{forward, of_output.data(), of_sum.data(), of_input.data(), bands.floats()});
    Real::differentiate(y, of_output.values());
    trial.expect("of_sum", of_sum, gradients_of(sums));
    trial.expect("of_input", of_input, gradients_of(x));
    check_bands(trial, layout, bands, {g, s, b});
  }
}

void check_smoothed_loss(Trial& trial) {
  for (const auto& [symbols, smoothing] : {std::pair<std::int64_t, float>{3, 0.1F}, {256, 0}, {5003, 0.1F}}) {
    trial.start(std::format("{} symbols", symbols));
    const std::vector<std::int64_t> wanted{0, symbols - 1, symbols / 2};
    const std::int64_t rows = std::ssize(wanted);
    const float floor = smoothing / static_cast<float>(symbols), peak = 1 - smoothing;
    const Array logits = trial.array(draw_logits(trial, rows * symbols));
    const Array losses = trial.blank(2 * rows, DType::fp32);
    const Array scale = smoothing > 0 ? trial.array({128}, DType::fp32) : Array();
    const Reals x = logits.reals();
    const auto targets = trial.integers(wanted);
    const gpu::SmoothedLoss loss{rows,          symbols,       floor,          peak,
                                 logits.data(), targets.get(), scale.floats(), losses.floats()};
    trial.run(loss);

    Reals smoothed;
    Doubles expected;
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::span own = std::span(x).subspan(row * symbols, symbols);
      expected.push_back(smoothed.emplace_back(twin::cross_entropy(own, wanted[row], floor, peak)).value());
      expected.push_back(twin::cross_entropy(own, wanted[row], 0, 1).value());
    }
    trial.expect("losses", losses, expected);
    Real::differentiate(smoothed, Doubles(rows, smoothing > 0 ? 128 : 1));
    trial.expect("of_logits", logits, gradients_of(x));

    targets[0] = symbols;
    trial.run(loss);
    trial.expect("a target beyond the vocabulary gives NaN", std::isnan(losses.values()[0]));
  }
}

void check_adam_update(Trial& trial) {
  constexpr train::kernels::AdamStep step{0.1F, 0.02F, 1e-3F, 0.5F};
  for (const auto& [count, has_masters] : {std::pair{7, true}, {4096, false}, {5003, true}}) {
    trial.start(std::format("{} weights", count));
    const Array gradient = trial.random(count, 256);
    const Array weights = has_masters ? trial.blank(count) : trial.random(count);
    const Array masters = has_masters ? trial.array(trial.draw(count), DType::fp32) : Array();
    const Array mean = trial.array(trial.draw(count), DType::fp32);
    const Array square = trial.array(draw_squares(trial, count), DType::fp32);
    const twin::AdamState after =
        twin::adam({(has_masters ? masters : weights).values(), mean.values(), square.values()},
                   gradient.values(), 0x1p-10, 0.125, step);
    trial.run(gpu::AdamUpdate{count, step, 0x1p-10, 0.125, gradient.data(), weights.data(), masters.floats(),
                              mean.floats(), square.floats()});
    trial.expect("weights", weights, after.weights);
    if (has_masters) trial.expect("master weights", masters, after.weights);
    trial.expect("mean", mean, after.mean);
    trial.expect("square", square, after.square);
  }
}

const Operation cuda_operations[] = {
    {Family::cuda, "bias, activation", check_activations},
    {Family::cuda, "residual, norm", check_residual_norm},
    {Family::cuda, "smoothed loss", check_smoothed_loss},
    {Family::cuda, "adam", check_adam_update},
};

}  // namespace
}  // namespace ckpt::harness
