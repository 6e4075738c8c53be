#include "nn/ops.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>

namespace ckpt::train {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

at::Tensor widened(const at::Tensor& tensor) { return tensor.to(product_type(tensor)); }

std::optional<at::Tensor> if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

/// Keeps its operands for the backward pass in half precision, where plain casts would keep the wide copies.
struct WidenedLinear : torch::autograd::Function<WidenedLinear> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias) {
    context->save_for_backward({input, weight});
    context->saved_data["biased"] = bias.has_value();
    return at::linear(widened(input), widened(weight), bias ? widened(*bias) : bias).to(input.scalar_type());
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor gradient = widened(gradients[0]).flatten(0, -2);
    return {gradient.mm(widened(saved[1])).view(input.sizes()),
            gradient.t().mm(widened(input).flatten(0, -2)),
            context->saved_data["biased"].toBool() ? gradient.sum(0) : at::Tensor()};
  }
};

/// Works the gradients out in the forward pass, while each chunk's probabilities are at hand.
struct ProjectedCrossEntropy : torch::autograd::Function<ProjectedCrossEntropy> {
  static variable_list forward(AutogradContext* context, const at::Tensor& features, const at::Tensor& weight,
                               const std::optional<at::Tensor>& bias, const at::Tensor& targets,
                               double smoothing, bool needs_gradients) {
    // As in fairseq, every symbol gets `floor` of the target distribution, and the right one `peak` on top.
    const double floor = smoothing / static_cast<double>(weight.size(0) - 1);
    const double peak = 1 - smoothing - floor;
    const at::Tensor inputs = widened(features);
    const at::Tensor projection = widened(weight);
    const at::Tensor input_gradient = needs_gradients ? at::empty_like(inputs) : at::Tensor();
    const at::Tensor weight_gradient = needs_gradients ? at::zeros_like(projection) : at::Tensor();
    const at::Tensor bias_gradient = needs_gradients && bias ? at::zeros_like(widened(*bias)) : at::Tensor();
    const at::Tensor nll = at::zeros({}, features.options().dtype(at::kFloat));
    const at::Tensor spread = at::zeros_like(nll);

    const std::int64_t chunk = loss_chunk_rows(weight.size(0));
    for (std::int64_t first = 0; first < inputs.size(0); first += chunk) {
      const at::Tensor rows = inputs.slice(0, first, first + chunk);
      const at::Tensor wanted = targets.slice(0, first, first + chunk).unsqueeze(1);
      const at::Tensor log_probs =
          at::linear(rows, projection, bias ? widened(*bias) : bias).log_softmax(1, at::kFloat);
      nll.sub_(log_probs.gather(1, wanted).sum());
      if (smoothing > 0) spread.sub_(log_probs.sum());
      if (!needs_gradients) continue;

      const at::Tensor errors = log_probs.exp_().sub_(floor);
      errors.scatter_(1, wanted, errors.gather(1, wanted) - peak);
      const at::Tensor logit_gradient = errors.to(inputs.scalar_type());
      input_gradient.slice(0, first, first + chunk).copy_(logit_gradient.mm(projection));
      weight_gradient.addmm_(logit_gradient.t(), rows);
      if (bias) bias_gradient.add_(logit_gradient.sum(0));
    }
    context->save_for_backward({input_gradient, weight_gradient, bias_gradient});
    context->mark_non_differentiable({nll});
    return {nll * peak + spread * floor, nll};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    return {saved[0] * gradients[0],
            saved[1] * gradients[0],
            saved[2].defined() ? saved[2] * gradients[0] : at::Tensor(),
            {},
            {},
            {}};
  }
};

}  // namespace

at::Tensor to_tensor(std::span<const std::int64_t> numbers, at::Device device) {
  const at::Tensor tensor = at::empty({std::ssize(numbers)}, at::kLong);
  std::ranges::copy(numbers, tensor.mutable_data_ptr<std::int64_t>());
  return tensor.to(device);
}

at::Tensor to_tensor(const TokenMatrix& matrix, at::Device device) {
  return to_tensor(matrix.tokens, device).view({matrix.rows, matrix.columns});
}

std::vector<std::int64_t> real_positions(const TokenMatrix& matrix) {
  std::vector<std::int64_t> positions;
  for (std::int64_t index = 0; index < std::ssize(matrix.tokens); ++index)
    if (matrix.tokens[index] != pad_token) positions.push_back(index);
  return positions;
}

at::ScalarType product_type(const at::Tensor& tensor) {
  return tensor.is_cpu() ? at::kFloat : tensor.scalar_type();
}

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  if (product_type(input) == input.scalar_type()) return at::linear(input, weight, bias);
  return WidenedLinear::apply(input, weight, if_defined(bias));
}

at::Tensor dropout(const at::Tensor& input, double probability, Mode mode) {
  return at::dropout(input, probability, mode == Mode::training);
}

at::Tensor attend(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                  const at::Tensor& visible, double dropout_probability, Mode mode) {
  return at::scaled_dot_product_attention(widened(queries), widened(keys), widened(values),
                                          if_defined(visible),
                                          mode == Mode::training ? dropout_probability : 0)
      .to(queries.scalar_type());
}

TokenLoss projected_cross_entropy(const at::Tensor& features, const at::Tensor& weight,
                                  const at::Tensor& bias, const at::Tensor& targets, double smoothing) {
  const variable_list sums = ProjectedCrossEntropy::apply(features, weight, if_defined(bias), targets,
                                                          smoothing, at::GradMode::is_enabled());
  return {sums[0], sums[1]};
}

std::int64_t loss_chunk_rows(std::int64_t vocabulary_size) {
  // Fewer rows than this make the products slow.
  constexpr std::int64_t min_rows = 256;
  constexpr std::int64_t logits_at_once = 1 << 21;
  return std::max(min_rows, logits_at_once / vocabulary_size);
}

}  // namespace ckpt::train
