// The Highway kernels. Sizes are ragged, so that whole vectors and the rest after them both run.

#include <format>

#include "inputs.h"
#include "kernels/epilogue.h"
#include "kernels/heads.h"
#include "kernels/softmax.h"
#include "twins.h"

namespace ckpt::harness {
namespace {

namespace kernels = train::kernels;
using kernels::FusedActivation;
using train::Activation;

void check_epilogue_row(Trial& trial, std::size_t width, FusedActivation fused, Activation activation,
                        kernels::DropoutMask mask) {
  const Array probe = trial.array(Doubles(width, 1));
  kernels::apply_epilogue({.width = width, .input = probe.floats(), .output = probe.floats()},
                          FusedActivation::none, mask);
  const Array input = trial.random(width, 4), bias = trial.random(width);
  const Array residual = fused == FusedActivation::relu ? Array() : trial.random(width);
  const Array output = trial.blank(width), slopes = trial.blank(width);
  kernels::apply_epilogue(
      {width, input.floats(), bias.floats(), residual.floats(), output.floats(), slopes.floats()}, fused,
      mask);
  const Reals x = input.reals(), b = bias.reals();
  const Reals y = twin::epilogue(x, b, activation, dropout_factors(trial, probe.values(), mask.probability),
                                 residual.reals());
  trial.expect("output", output, values_of(y));

  const Array of_output = trial.random(width), of_input = trial.blank(width), of_bias = trial.random(width);
  const Doubles standing = of_bias.values();
  const Array& kept = fused == FusedActivation::relu ? output : slopes;
  kernels::apply_epilogue_backward(
      {width, of_output.floats(), kept.floats(), of_input.floats(), of_bias.floats()}, fused, mask);
  Real::differentiate(y, of_output.values());
  trial.expect("of_input", of_input, gradients_of(x));
  trial.expect("of_bias", of_bias, plus(gradients_of(b), standing));
}

void check_epilogue(Trial& trial) {
  for (const auto& [fused, activation] : {std::pair{FusedActivation::none, Activation::linear},
                                          {FusedActivation::relu, Activation::relu},
                                          {FusedActivation::gelu, Activation::gelu}}) {
    for (const auto& [width, dropout] : {std::pair{3, 0.0F}, {64, 0.0F}, {1031, 0.3F}}) {
      trial.start(std::format("activation {}, width {}", static_cast<int>(activation), width));
      check_epilogue_row(trial, width, fused, activation, {dropout, dropout_key});
    }
  }
}

/// Even weights on the rows of an identity matrix show which weights are dropped.
Doubles attention_factors(Trial& trial, std::size_t queries, std::size_t keys, kernels::DropoutMask mask) {
  Doubles identity(keys * keys);
  for (std::size_t key = 0; key < keys; ++key) identity[key * keys + key] = 1;
  const Array zeros = trial.array(Doubles(std::max(queries, keys) * keys)), values = trial.array(identity);
  const Array probe = trial.blank(queries * keys), normalizers = trial.blank(queries);
  kernels::attend({queries, keys, keys, keys, false, mask, zeros.floats(), zeros.floats(), values.floats(),
                   probe.floats(), normalizers.floats()});
  return dropout_factors(trial, probe.values(), mask.probability);
}

void check_attention(Trial& trial) {
  struct Setting {
    std::size_t queries, keys, width;
    bool is_causal;
    float dropout;
  };
  for (const auto& [query_count, key_count, width, is_causal, dropout] : {Setting{1, 9, 5, false, 0},
                                                                          {17, 33, 64, false, 0.3F},
                                                                          {70, 70, 19, true, 0},
                                                                          {67, 67, 8, true, 0.3F}}) {
    trial.start(std::format("{} queries, {} keys, width {}", query_count, key_count, width));
    const kernels::DropoutMask mask{dropout, dropout_key};
    const std::size_t query_size = query_count * width, key_size = key_count * width;
    const Array queries = trial.random(query_size, 2), keys = trial.random(key_size, 2);
    const Array values = trial.random(key_size), output = trial.blank(query_size);
    const Array normalizers = trial.blank(query_count);
    const kernels::Head head{
        query_count,      key_count,     width,           width,           is_causal,           mask,
        queries.floats(), keys.floats(), values.floats(), output.floats(), normalizers.floats()};
    kernels::attend(head);
    const Reals q = queries.reals(), k = keys.reals(), v = values.reals();
    const Reals y =
        twin::attention(q, k, v, width, is_causal, attention_factors(trial, query_count, key_count, mask));
    trial.expect("output", output, values_of(y));

    const Array of_output = trial.random(query_size), of_queries = trial.blank(query_size);
    const Array of_keys = trial.blank(key_size), of_values = trial.blank(key_size);
    kernels::attend_backward(head,
                             {of_output.floats(), of_queries.floats(), of_keys.floats(), of_values.floats()});
    Real::differentiate(y, of_output.values());
    trial.expect("of_queries", of_queries, gradients_of(q));
    trial.expect("of_keys", of_keys, gradients_of(k));
    trial.expect("of_values", of_values, gradients_of(v));
  }
}

void check_attention_to_rows(Trial& trial) {
  constexpr std::size_t width = 21, stride = 42;
  trial.start("one head of two");
  const std::vector<std::int64_t> rows{7, 0, 3, 3, 9};
  const Array query = trial.random(width), keys = trial.random(10 * stride),
              values = trial.random(10 * stride);
  const Array output = trial.blank(width);
  kernels::attend_to_rows({.width = width,
                           .stride = stride,
                           .queries = query.floats(),
                           .keys = keys.floats(),
                           .values = values.floats(),
                           .output = output.floats()},
                          rows);
  const auto listed = [&](const Array& matrix) {
    Reals chosen;
    for (const std::int64_t row : rows)
      chosen.insert(chosen.end(), matrix.floats() + row * stride, matrix.floats() + row * stride + width);
    return chosen;
  };
  trial.expect("output", output,
               values_of(twin::attention(query.reals(), listed(keys), listed(values), width, false,
                                         Doubles(rows.size(), 1))));
}

void check_cross_entropy(Trial& trial) {
  for (const auto& [symbols, smoothing] : {std::pair<std::size_t, float>{3, 0.1F}, {64, 0}, {1003, 0.1F}}) {
    trial.start(std::format("{} symbols", symbols));
    const Array logits = trial.array(draw_logits(trial, symbols));
    const Reals x = logits.reals();
    trial.expect("log_sum_exp", trial.array({kernels::log_sum_exp({logits.floats(), symbols})}),
                 {twin::log_sum_exp(x).value()}, 1e-7);

    const kernels::SmoothedTarget target{symbols - 2, smoothing / static_cast<float>(symbols), 1 - smoothing};
    const kernels::RowLoss loss = kernels::cross_entropy({logits.floats(), symbols}, target);
    const Real smoothed = twin::cross_entropy(x, target.symbol, target.floor, target.peak);
    trial.expect("losses", trial.array({loss.smoothed, loss.nll}),
                 {smoothed.value(), twin::cross_entropy(x, target.symbol, 0, 1).value()});
    Real::differentiate(Reals{smoothed}, Doubles{1});
    trial.expect("of_logits", logits, gradients_of(x));
  }
}

void check_find_above(Trial& trial) {
  constexpr std::size_t count = 53;
  for (std::size_t place = 0; place <= count; ++place) {
    trial.start(std::format("from {}", place));
    Doubles values(count, 2);
    std::fill_n(values.begin(), place, 1);
    trial.expect("the first above", kernels::find_above({trial.array(values).floats(), count}, 1) == place);
  }
}

void check_adam(Trial& trial) {
  constexpr std::size_t count = 1003;
  constexpr kernels::AdamStep step{0.1F, 0.02F, 1e-3F, 0.5F};
  trial.start("with decay");
  const Array weights = trial.random(count), gradient = trial.random(count);
  const Array mean = trial.random(count), square = trial.array(draw_squares(trial, count));
  const twin::AdamState after =
      twin::adam({weights.values(), mean.values(), square.values()}, gradient.values(), 0.25, 0.125, step);
  kernels::step_adam(
      {count, weights.floats(), gradient.floats(), {mean.floats(), square.floats()}, 0.25, 0.125}, step);
  trial.expect("weights", weights, after.weights);
  trial.expect("mean", mean, after.mean);
  trial.expect("square", square, after.square);
}

void check_nag(Trial& trial) {
  constexpr std::size_t count = 1003;
  constexpr kernels::NagStep step{0.9F, 0.8F, 0.5F};
  trial.start("with decay");
  const Array weights = trial.random(count), gradient = trial.random(count), velocity = trial.random(count);
  Doubles w = weights.values(), v = velocity.values();
  for (std::size_t at = 0; at < count; ++at) {
    const double g = 0.25 * gradient.floats()[at];
    w[at] =
        (1 - 0.125) * w[at] + step.momentum * step.carried * v[at] - (1.0 + step.momentum) * step.rate * g;
    v[at] = step.carried * v[at] - step.rate * g;
  }
  kernels::step_nag({count, weights.floats(), gradient.floats(), {velocity.floats()}, 0.25, 0.125}, step);
  trial.expect("weights", weights, w);
  trial.expect("velocity", velocity, v);
}

const Operation cpu_operations[] = {
    {Family::cpu, "epilogue", check_epilogue},
    {Family::cpu, "attention", check_attention},
    {Family::cpu, "attention to rows", check_attention_to_rows},
    {Family::cpu, "cross entropy", check_cross_entropy},
    {Family::cpu, "find above", check_find_above},
    {Family::cpu, "adam", check_adam},
    {Family::cpu, "nag", check_nag},
};

}  // namespace
}  // namespace ckpt::harness
