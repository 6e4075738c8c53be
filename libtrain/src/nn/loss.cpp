#include "nn/loss.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/zeros_like.h>

#include "kernels/softmax.h"
#include "nn/cuda_ops.h"
#include "nn/fused.h"
#include "nn/parallel.h"
#include "nn/product.h"

namespace ckpt::train {
namespace {

/// As in fairseq, the smoothing is spread over the wrong symbols only.
kernels::SmoothedTarget smoothed(double smoothing, std::int64_t symbols) {
  const double floor = smoothing / static_cast<double>(std::max<std::int64_t>(symbols - 1, 1));
  return {.floor = static_cast<float>(floor), .peak = static_cast<float>(1 - smoothing - floor)};
}

/// Chunks of equal size, since a small last one would multiply slowly.
std::int64_t even_chunk_rows(std::int64_t tokens, std::int64_t vocabulary_size, Backend backend) {
  const std::int64_t chunks = (tokens - 1) / loss_chunk_rows(vocabulary_size, backend) + 1;
  return (tokens - 1) / chunks + 1;
}

struct Problem {
  at::Tensor features;
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor targets;
  double smoothing = 0;
};

struct Solution {
  /// Each token's loss and nll, as [token, 2].
  at::Tensor losses;
  /// Of the features, the weight and the bias.
  variable_list gradients = variable_list(3);
};

/// In fp32, unless the CUDA kernel will take them as they are.
at::Tensor logits_of(const at::Tensor& inputs, const at::Tensor& weight, const at::Tensor& bias,
                     Backend backend) {
  if (backend == Backend::cuda) return at::linear(inputs, weight, bias);
  if (backend == Backend::plain) return at::linear(inputs, weight, bias).to(at::kFloat);
  const at::Tensor logits = multiplied(inputs, weight.t());
  return bias.defined() ? logits.add_(bias) : logits;
}

/// As differentiate_logits, but the gradient meets `scale`, if that is defined, before it is rounded.
at::Tensor differentiate_scaled(const at::Tensor& logits, const at::Tensor& targets, double smoothing,
                                const at::Tensor& scale) {
  if (backend_on(logits.device()) != Backend::cuda) {
    at::Tensor losses = train::differentiate_logits(logits, targets, smoothing);
    if (scale.defined()) logits.mul_(scale);
    return losses;
  }
  const kernels::SmoothedTarget target = smoothed(smoothing, logits.size(1));
  const at::Tensor wanted = targets.contiguous();
  at::Tensor losses = logits.new_empty({logits.size(0), 2}, at::kFloat);
  cuda::run(gpu::SmoothedLoss{logits.size(0), logits.size(1), target.floor, target.peak,
                              cuda::address_of(logits), wanted.const_data_ptr<std::int64_t>(),
                              cuda::floats_of(scale), cuda::floats_of(losses)},
            logits);
  return losses;
}

/// The gradients, if they are wanted, are multiplied by `scale` if that is defined.
Solution solve(const Problem& problem, bool wants_gradients, const at::Tensor& scale = {}) {
  const Backend backend = backend_on(problem.features.device());
  const bool is_vector = backend == Backend::vector;
  const auto multiply = is_vector ? multiply_into : multiply_by_library;
  const at::Tensor inputs =
      (is_vector ? problem.features.to(operand_type(problem.features)) : problem.features).contiguous();
  const at::Tensor weight = problem.weight.to(inputs.scalar_type()).contiguous();
  const at::Tensor bias = widened(problem.bias);
  Solution solution;
  variable_list& of = solution.gradients;
  // A sum in 16 bits would be rounded again with each chunk.
  if (wants_gradients)
    of = {at::empty_like(inputs, product_type(inputs)), at::empty_like(weight, at::kFloat),
          bias.defined() ? at::zeros_like(bias, at::kFloat) : bias};

  std::vector<at::Tensor> losses;
  const std::int64_t chunk = even_chunk_rows(inputs.size(0), weight.size(0), backend);
  for (std::int64_t first = 0; first < inputs.size(0); first += chunk) {
    const auto cut = [&](const at::Tensor& tensor) { return tensor.slice(0, first, first + chunk); };
    const at::Tensor logits = logits_of(cut(inputs), weight, bias, backend);
    losses.push_back(differentiate_scaled(logits, cut(problem.targets), problem.smoothing, scale));
    if (!wants_gradients) continue;

    const at::Tensor of_logits = logits.to(inputs.scalar_type());
    multiply(cut(of[0]), of_logits, weight, Write::over);
    multiply(of[1], of_logits.t(), cut(inputs), first == 0 ? Write::over : Write::adding);
    if (bias.defined()) of[2].add_(logits.sum(0, false, at::kFloat));
  }
  solution.losses = at::cat(losses);
  return solution;
}

/// Works the gradients out in the forward pass, while each chunk's probabilities are at hand. In fp16 the
/// small ones would round to zero before they met the loss scale, so there the backward pass makes the logits
/// again.
struct ProjectedCrossEntropy : torch::autograd::Function<ProjectedCrossEntropy> {
  static variable_list forward(AutogradContext* context, const at::Tensor& features, const at::Tensor& weight,
                               const std::optional<at::Tensor>& bias, const at::Tensor& targets,
                               double smoothing, bool needs_gradients) {
    const Problem problem{features, weight, bias.value_or(at::Tensor()), targets, smoothing};
    const auto [losses, of] = solve(problem, needs_gradients && features.scalar_type() != at::kHalf);
    context->save_for_backward({features, weight, problem.bias, targets, of[0], of[1], of[2]});
    remember(context, smoothing);

    const at::Tensor nll = losses.select(1, 1).contiguous();
    context->mark_non_differentiable({nll});
    return {losses.select(1, 0).sum(), nll};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Problem problem{saved[0], saved[1], saved[2], saved[3], recall<double>(context)};
    const at::Tensor& scale = gradients[0];
    if (!saved[4].defined()) {
      const variable_list of = solve(problem, true, scale).gradients;
      return {of[0], of[1], of[2], {}, {}, {}};
    }

    const auto scaled = [&](const at::Tensor& gradient) {
      return gradient.defined() ? gradient * scale : gradient;
    };
    const at::Tensor standing = standing_gradient(problem.weight);
    if (standing.defined()) standing.addcmul_(saved[5], scale);
    return {
        scaled(saved[4]), standing.defined() ? at::Tensor() : scaled(saved[5]), scaled(saved[6]), {}, {}, {}};
  }
};

}  // namespace

TokenLoss projected_cross_entropy(const at::Tensor& features, const at::Tensor& weight,
                                  const at::Tensor& bias, const at::Tensor& targets, double smoothing) {
  if (features.size(0) == 0) return {features.sum(at::kFloat), features.new_empty({0}, at::kFloat)};
  const variable_list results = ProjectedCrossEntropy::apply(features, weight, if_defined(bias), targets,
                                                             smoothing, at::GradMode::is_enabled());
  return {results[0], results[1]};
}

std::int64_t loss_chunk_rows(std::int64_t vocabulary_size, Backend backend) {
  // Fewer rows than this make the products slow.
  constexpr std::int64_t min_rows = 256;
  // A CPU wants them in its cache, and a GPU wants few launches.
  const std::int64_t logits_at_once = backend == Backend::vector ? 1 << 23 : 1 << 28;
  return std::max(min_rows, logits_at_once / vocabulary_size);
}

std::int64_t loss_bytes(std::int64_t tokens, std::int64_t vocabulary_size, std::int64_t width) {
  const Backend backend = PlannedBackend::current();
  const std::int64_t logits = std::min(tokens, loss_chunk_rows(vocabulary_size, backend)) * vocabulary_size;
  // The twin holds them twice.
  const std::int64_t logit_bytes = backend == Backend::plain ? 8 : 4;
  return logit_bytes * logits + static_cast<std::int64_t>(sizeof(float)) * (tokens + vocabulary_size) * width;
}

at::Tensor differentiate_logits(const at::Tensor& logits, const at::Tensor& targets, double smoothing) {
  if (backend_on(logits.device()) != Backend::vector)
    return plain::differentiate_logits(logits, targets, smoothing);
  const std::int64_t symbols = logits.size(1);
  at::Tensor losses = at::empty({logits.size(0), 2}, at::kFloat);
  const FloatRows rows(logits), results(losses);
  const auto wanted = targets.accessor<std::int64_t, 1>();
  parallel_for_each(logits.size(0), symbols, [&](std::int64_t row) {
    TORCH_CHECK_INDEX(wanted[row] >= 0 && wanted[row] < symbols, "a target is beyond the vocabulary");
    kernels::SmoothedTarget target = smoothed(smoothing, symbols);
    target.symbol = wanted[row];
    const kernels::RowLoss loss = kernels::cross_entropy({rows[row], rows[row + 1]}, target);
    results[row][0] = loss.smoothed;
    results[row][1] = loss.nll;
  });
  return losses;
}

at::Tensor plain::differentiate_logits(const at::Tensor& logits, const at::Tensor& targets,
                                       double smoothing) {
  const kernels::SmoothedTarget target = smoothed(smoothing, logits.size(1));
  const at::Tensor wanted = targets.unsqueeze(1);
  logits.copy_(logits.log_softmax(1));
  const at::Tensor nll = -logits.gather(1, wanted);
  const at::Tensor loss = smoothing > 0 ? target.peak * nll - target.floor * logits.sum(1, true) : nll;
  logits.exp_().sub_(target.floor);
  logits.scatter_(1, wanted, logits.gather(1, wanted) - target.peak);
  return at::cat({loss, nll}, 1);
}

}  // namespace ckpt::train
