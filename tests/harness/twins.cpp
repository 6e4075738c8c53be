#include "twins.h"

namespace ckpt::harness::twin {
namespace {

Real logistic(Real x) { return 1 / (1 + exp(0 - x)); }

Real hyperbolic_tangent(Real x) { return 2 * logistic(2 * x) - 1; }

Real activated(Real x, train::Activation activation) {
  using enum train::Activation;
  switch (activation) {
    case relu: return x.value() > 0 ? x : 0;
    case relu_squared: return x.value() > 0 ? x * x : 0;
    case gelu: return x * (1 + erf(x / std::sqrt(2))) / 2;
    case gelu_tanh: return x * (1 + hyperbolic_tangent(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case swish: return x * logistic(x);
    case tanh: return hyperbolic_tangent(x);
    case linear: break;
  }
  return x;
}

}  // namespace

Reals epilogue(const Reals& input, const Reals& bias, train::Activation activation, const Doubles& factors,
               const Reals& residual) {
  Reals output;
  for (std::size_t at = 0; at < input.size(); ++at) {
    const Real biased = bias.empty() ? input[at] : input[at] + bias[at % bias.size()];
    output.push_back(factors[at] * activated(biased, activation) + (residual.empty() ? 0 : residual[at]));
  }
  return output;
}

Reals layer_norm(const Reals& input, const Reals& gain, const Reals& shift) {
  const std::size_t width = gain.size();
  Reals output;
  for (std::size_t first = 0; first < input.size(); first += width) {
    const std::span row = std::span(input).subspan(first, width);
    Real mean;
    Real mean_square;
    for (const Real x : row) {
      mean += x / static_cast<double>(width);
      mean_square += x * x / static_cast<double>(width);
    }
    const Real deviation = sqrt(mean_square - mean * mean + 1e-5);
    for (std::size_t column = 0; column < width; ++column)
      output.push_back((row[column] - mean) / deviation * gain[column] + shift[column]);
  }
  return output;
}

Real log_sum_exp(std::span<const Real> logits) {
  Real total;
  for (const Real logit : logits) total += exp(logit);
  return log(total);
}

Real cross_entropy(std::span<const Real> logits, std::int64_t target, double floor, double peak) {
  const Real normalizer = log_sum_exp(logits);
  Real loss = peak * (normalizer - logits[target]);
  for (const Real logit : logits) loss += floor * (normalizer - logit);
  return loss;
}

Reals attention(const Reals& queries, const Reals& keys, const Reals& values, std::size_t width,
                bool is_causal, const Doubles& factors) {
  const std::size_t key_count = keys.size() / width;
  Reals output(queries.size());
  for (std::size_t query = 0; query < queries.size() / width; ++query) {
    Reals scores;
    for (std::size_t key = 0; key < (is_causal ? query + 1 : key_count); ++key) {
      Real score;
      for (std::size_t channel = 0; channel < width; ++channel)
        score += queries[query * width + channel] * keys[key * width + channel];
      scores.push_back(score / std::sqrt(width));
    }
    const Real normalizer = log_sum_exp(scores);
    for (std::size_t key = 0; key < scores.size(); ++key) {
      const Real weight = factors[query * key_count + key] * exp(scores[key] - normalizer);
      for (std::size_t channel = 0; channel < width; ++channel)
        output[query * width + channel] += weight * values[key * width + channel];
    }
  }
  return output;
}

AdamState adam(AdamState state, const Doubles& gradient, double factor, double decay,
               const train::kernels::AdamStep& step) {
  const double beta1 = 1.0 - step.mean_share;
  const double beta2 = 1.0 - step.square_share;
  for (std::size_t at = 0; at < gradient.size(); ++at) {
    state.mean[at] = beta1 * state.mean[at] + (1 - beta1) * factor * gradient[at];
    state.square[at] = beta2 * state.square[at] + (1 - beta2) * std::pow(factor * gradient[at], 2);
    state.weights[at] *= 1 - decay;
    state.weights[at] -= step.rate * state.mean[at] / (std::sqrt(state.square[at]) + step.epsilon);
  }
  return state;
}

}  // namespace ckpt::harness::twin
