#include <ATen/TensorOperators.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/zeros.h>

#include <map>

#include "kernels/epilogue.h"
#include "nn/backend.h"
#include "nn/cuda_ops.h"
#include "nn/fused.h"
#include "nn/parallel.h"
#include "nn/product.h"
#include "nn/row_buffer.h"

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

at::Tensor with_norm(const at::Tensor& sum, const Epilogue& epilogue) {
  return epilogue.norm ? train::layer_norm(sum, *epilogue.norm) : sum;
}

at::Tensor with_epilogue(const at::Tensor& projected, const Epilogue& epilogue) {
  const at::Tensor dropped =
      dropout(activate(projected, epilogue.activation), epilogue.dropout, Mode::training);
  return with_norm(epilogue.residual.defined() ? epilogue.residual + dropped : dropped, epilogue);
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

// Blocks of a fixed size make the bias's gradient the same for any number of threads.
constexpr std::int64_t block_rows = 32;

/// Calls `visit` with the number, the first row and the end of each block of `matrix`.
template <typename Visit>
void for_each_row_block(const at::Tensor& matrix, Visit visit) {
  const std::int64_t rows = matrix.size(0);
  parallel_for_each((rows + block_rows - 1) / block_rows, block_rows * matrix.size(1),
                    [&](std::int64_t block) {
                      visit(block, block * block_rows, std::min(rows, (block + 1) * block_rows));
                    });
}

at::Tensor as_operand(const at::Tensor& tensor) { return tensor.to(operand_type(tensor)); }

/// The output, of `type`, from an fp32 product that it may overwrite. It fills `slopes` if that is defined.
at::Tensor epilogue_forward(const at::Tensor& product, const at::Tensor& bias, const at::Tensor& residual,
                            const at::Tensor& slopes, const ProjectionPlan& plan, at::ScalarType type) {
  if (!plan.has_bias && !plan.has_residual && plan.activation == FusedActivation::none &&
      plan.mask.probability == 0)
    return product.to(type);
  at::Tensor output = type == at::kFloat ? product : at::empty_like(product, type);
  const at::Tensor wide_bias = widened(bias);
  const FloatRows products(product), offsets(wide_bias);
  const auto width = static_cast<std::size_t>(product.size(1));
  for_each_row_block(product, [&](std::int64_t, std::int64_t first, std::int64_t end) {
    RowBuffer residuals(residual), outputs(output), kept(slopes);
    for (std::int64_t row = first; row < end; ++row) {
      kernels::apply_epilogue(
          {width, products[row], offsets[0], residuals.read(row), outputs.room_for(row), kept.room_for(row)},
          plan.activation, plan.mask[row]);
      outputs.write(row);
      kept.write(row);
    }
  });
  return output;
}

struct ProductGradients {
  /// Of its operand_type.
  at::Tensor product_gradient;
  at::Tensor bias_gradient;
};

ProductGradients epilogue_backward(const at::Tensor& upstream, const at::Tensor& kept,
                                   const ProjectionPlan& plan) {
  const bool changes = plan.activation != FusedActivation::none || plan.mask.probability > 0;
  if (!changes && !plan.has_bias) return {as_operand(upstream)};

  const std::int64_t width = upstream.size(1);
  const std::int64_t blocks = (upstream.size(0) + block_rows - 1) / block_rows;
  const at::Tensor changed = changes ? at::empty_like(upstream, operand_type(upstream)) : at::Tensor();
  const at::Tensor sums = plan.has_bias ? at::zeros({blocks, width}, at::kFloat) : at::Tensor();
  const FloatRows sum(sums);
  for_each_row_block(upstream, [&](std::int64_t block, std::int64_t first, std::int64_t end) {
    RowBuffer from(upstream), slopes(kept), to(changed);
    for (std::int64_t row = first; row < end; ++row) {
      kernels::apply_epilogue_backward(
          {static_cast<std::size_t>(width), from.read(row), slopes.read(row), to.room_for(row), sum[block]},
          plan.activation, plan.mask[row]);
      to.write(row);
    }
  });
  return {changes ? changed : as_operand(upstream), plan.has_bias ? sums.sum(0) : at::Tensor()};
}

/// Undefined if it went straight into the weight's own gradient.
at::Tensor weight_gradient(const at::Tensor& weight, const at::Tensor& upstream, const at::Tensor& input) {
  const at::Tensor standing = standing_gradient(weight);
  if (!standing.defined()) return multiplied(upstream.t(), input);
  if (standing.scalar_type() == at::kFloat) {
    multiply_into(standing, upstream.t(), input, Write::adding);
    return {};
  }
  // In one pass, where autograd would round the product and then add it.
  const at::Tensor product = multiplied(upstream.t(), input);
  const FloatRows products(product);
  for_each_row_block(product, [&](std::int64_t, std::int64_t first, std::int64_t end) {
    RowBuffer sums(standing);
    for (std::int64_t row = first; row < end; ++row) {
      kernels::apply_epilogue({.width = static_cast<std::size_t>(product.size(1)),
                               .input = products[row],
                               .residual = sums.read(row),
                               .output = sums.room_for(row)},
                              FusedActivation::none, {});
      sums.write(row);
    }
  });
  return {};
}

/// A product with sums in fp32, and then one pass over it for all the rest.
struct Projection : torch::autograd::Function<Projection> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias, const std::optional<at::Tensor>& residual,
                            const ProjectionPlan& plan) {
    const at::Tensor product = multiplied(as_operand(input), as_operand(weight).t());
    const bool keeps_slopes = plan.activation == FusedActivation::gelu && plan.needs_gradients;
    const at::Tensor kept = keeps_slopes ? at::empty_like(product, input.scalar_type()) : at::Tensor();
    at::Tensor output = epilogue_forward(product, bias.value_or(at::Tensor()),
                                         residual.value_or(at::Tensor()), kept, plan, input.scalar_type());
    context->save_for_backward({input, weight, plan.activation == FusedActivation::relu ? output : kept});
    remember(context, plan);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& weight = saved[1];
    const auto& plan = recall<ProjectionPlan>(context);
    const auto [upstream, bias_gradient] = epilogue_backward(gradients[0].contiguous(), saved[2], plan);
    return {input.requires_grad() ? multiplied(upstream, as_operand(weight)) : at::Tensor(),
            weight.requires_grad() ? weight_gradient(weight, upstream, as_operand(input)) : at::Tensor(),
            bias_gradient,
            plan.has_residual ? gradients[0] : at::Tensor(),
            {}};
  }
};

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
  switch (backend_on(input.device())) {
    case Backend::plain: return plain::linear(input, weight, bias, epilogue);
    case Backend::cuda: return cuda::linear(input, weight, bias, epilogue);
    case Backend::vector: break;
  }
  const std::optional<FusedActivation> activation = fused_activation_of(epilogue);
  if (!activation) return with_epilogue(train::linear(input, weight, bias), epilogue);

  const ProjectionPlan plan{*activation, draw_mask(epilogue.dropout), at::GradMode::is_enabled(),
                            bias.defined(), epilogue.residual.defined()};
  const at::Tensor rows = Projection::apply(as_rows(input), weight, if_defined(bias),
                                            if_defined(as_rows(epilogue.residual)), plan);
  return with_norm(shaped_like(rows, input), epilogue);
}

at::Tensor packed_linear(const at::Tensor& input, const kernels::PackedWeight& weight, const at::Tensor& bias,
                         const Epilogue& epilogue) {
  const std::optional<FusedActivation> activation = fused_activation_of(epilogue);
  if (!activation) return with_epilogue(packed_linear(input, weight, bias), epilogue);

  const ProjectionPlan plan{*activation, draw_mask(epilogue.dropout), false, bias.defined(),
                            epilogue.residual.defined()};
  const at::Tensor rows = epilogue_forward(multiplied(as_rows(input), weight), bias,
                                           as_rows(epilogue.residual), {}, plan, at::kFloat);
  return with_norm(shaped_like(rows, input), epilogue);
}

at::Tensor plain::linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                         const Epilogue& epilogue) {
  return with_epilogue(at::linear(input, weight, bias), epilogue);
}

}  // namespace ckpt::train
