#include <ATen/TensorOperators.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/zeros.h>

#include <map>

#include "kernels/epilogue.h"
#include "nn/fused.h"
#include "nn/parallel.h"
#include "nn/product.h"

namespace ckpt::train {
namespace {

using kernels::FusedActivation;

const std::map<std::string, Activation> activations{
    {"relu", Activation::relu},           {"relu_squared", Activation::relu_squared},
    {"gelu", Activation::gelu},           {"gelu_accurate", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh}, {"swish", Activation::swish},
    {"tanh", Activation::tanh},           {"linear", Activation::linear}};

at::Tensor activate(const at::Tensor& input, Activation activation) {
  switch (activation) {
    case Activation::relu: return input.relu();
    case Activation::relu_squared: return input.relu().square();
    case Activation::gelu: return at::gelu(input);
    case Activation::gelu_tanh: return at::gelu(input, "tanh");
    case Activation::swish: return at::silu(input);
    case Activation::tanh: return input.tanh();
    case Activation::linear: break;
  }
  return input;
}

at::Tensor with_epilogue(const at::Tensor& projected, const Epilogue& epilogue) {
  const at::Tensor dropped =
      dropout(activate(projected, epilogue.activation), epilogue.dropout, Mode::training);
  return epilogue.residual.defined() ? epilogue.residual + dropped : dropped;
}

/// Nothing if the kernel has no such epilogue.
std::optional<FusedActivation> fused_activation_of(const Epilogue& epilogue) {
  if (epilogue.activation == Activation::linear) return FusedActivation::none;
  if (epilogue.activation == Activation::gelu) return FusedActivation::gelu;
  if (epilogue.activation == Activation::relu && !epilogue.residual.defined()) return FusedActivation::relu;
  return std::nullopt;
}

struct ProjectionPlan {
  FusedActivation activation = FusedActivation::none;
  kernels::DropoutMask mask;
  bool needs_gradients = false;
  bool has_bias = false;
  bool has_residual = false;
};

struct ProductGradients {
  at::Tensor product_gradient;
  at::Tensor bias_gradient;
};

ProductGradients epilogue_backward(const at::Tensor& upstream, const at::Tensor& kept,
                                   const ProjectionPlan& plan) {
  const bool changes = plan.activation != FusedActivation::none || plan.mask.probability > 0;
  if (!changes && !plan.has_bias) return {upstream};

  // Blocks of a fixed size make the bias's sum the same for any number of threads.
  constexpr std::int64_t block_rows = 32;
  const std::int64_t rows = upstream.size(0);
  const std::int64_t width = upstream.size(1);
  const std::int64_t blocks = (rows + block_rows - 1) / block_rows;
  const at::Tensor changed = changes ? at::empty_like(upstream) : at::Tensor();
  const at::Tensor sums = plan.has_bias ? at::zeros({blocks, width}, at::kFloat) : at::Tensor();
  const FloatRows from(upstream), slopes(kept), to(changed), sum(sums);
  parallel_for_each(blocks, block_rows * width, [&](std::int64_t block) {
    for (std::int64_t row = block * block_rows; row < std::min(rows, (block + 1) * block_rows); ++row)
      kernels::apply_epilogue_backward(
          {static_cast<std::size_t>(width), from[row], slopes[row], to[row], sum[block]}, plan.activation,
          plan.mask[row]);
  });
  return {changes ? changed : upstream, plan.has_bias ? sums.sum(0) : at::Tensor()};
}

/// Undefined if it went straight into the weight's own gradient.
at::Tensor weight_gradient(const at::Tensor& weight, const at::Tensor& upstream, const at::Tensor& input) {
  const at::Tensor standing = standing_gradient(weight);
  if (!standing.defined() || standing.scalar_type() != upstream.scalar_type())
    return multiplied(upstream.t(), input);
  multiply_into(standing, upstream.t(), input, Write::adding);
  return {};
}

/// A product, and then one pass over it for all the rest. Half-precision operands are widened for each pass,
/// and kept narrow between the two.
struct Projection : torch::autograd::Function<Projection> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias, const std::optional<at::Tensor>& residual,
                            const ProjectionPlan& plan) {
    const at::Tensor product = multiplied(widened(input), weight.to(at::kFloat).t());
    const at::Tensor wide_bias = widened(bias.value_or(at::Tensor()));
    const at::Tensor wide_residual = widened(residual.value_or(at::Tensor()));
    const bool keeps_slopes = plan.activation == FusedActivation::gelu && plan.needs_gradients;
    at::Tensor kept = keeps_slopes ? at::empty_like(product) : at::Tensor();
    if (bias || residual || plan.activation != FusedActivation::none || plan.mask.probability > 0) {
      const FloatRows rows(product), offsets(wide_bias), residuals(wide_residual), slopes(kept);
      const auto width = static_cast<std::size_t>(product.size(1));
      parallel_for_each(product.size(0), product.size(1), [&](std::int64_t row) {
        kernels::apply_epilogue({width, rows[row], offsets[0], residuals[row], rows[row], slopes[row]},
                                plan.activation, plan.mask[row]);
      });
    }

    at::Tensor output = product.to(input.scalar_type());
    if (keeps_slopes) kept = kept.to(input.scalar_type());
    context->save_for_backward({input, weight, plan.activation == FusedActivation::relu ? output : kept});
    remember(context, plan);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& weight = saved[1];
    const auto& plan = recall<ProjectionPlan>(context);
    const auto [upstream, bias_gradient] = epilogue_backward(widened(gradients[0]), widened(saved[2]), plan);
    return {input.requires_grad() ? multiplied(upstream, weight.to(at::kFloat)) : at::Tensor(),
            weight.requires_grad() ? weight_gradient(weight, upstream, widened(input)) : at::Tensor(),
            bias_gradient,
            plan.has_residual ? gradients[0] : at::Tensor(),
            {}};
  }
};

at::Tensor as_matrix(const at::Tensor& tensor) {
  return !tensor.defined() || tensor.dim() == 2 ? tensor : tensor.reshape({-1, tensor.size(-1)});
}

}  // namespace

std::vector<std::string> activation_names() {
  std::vector<std::string> names;
  names.reserve(activations.size());
  for (const auto& activation : activations) names.push_back(activation.first);
  return names;
}

Activation activation_named(const std::string& name) { return activations.at(name); }

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                  const Epilogue& epilogue) {
  if (!input.is_cpu()) return plain::linear(input, weight, bias, epilogue);
  const std::optional<FusedActivation> activation = fused_activation_of(epilogue);
  if (!activation) return with_epilogue(train::linear(input, weight, bias), epilogue);

  const ProjectionPlan plan{*activation, draw_mask(epilogue.dropout), at::GradMode::is_enabled(),
                            bias.defined(), epilogue.residual.defined()};
  at::Tensor output = Projection::apply(as_matrix(input), weight, if_defined(bias),
                                        if_defined(as_matrix(epilogue.residual)), plan);
  if (input.dim() == 2) return output;
  at::DimVector shape(input.sizes());
  shape.back() = weight.size(0);
  return output.view(shape);
}

at::Tensor plain::linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                         const Epilogue& epilogue) {
  return with_epilogue(at::linear(input, weight, bias), epilogue);
}

}  // namespace ckpt::train
