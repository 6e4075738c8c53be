#include "nn/cuda_ops.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/zeros_like.h>
#include <ATen/record_function.h>

#include "nn/fused.h"

namespace ckpt::train::cuda {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

gpu::DType kernel_dtype(at::ScalarType type) {
  if (type == at::kHalf) return gpu::DType::fp16;
  if (type == at::kBFloat16) return gpu::DType::bf16;
  TORCH_CHECK(type == at::kFloat, "the CUDA kernels take no ", type);
  return gpu::DType::fp32;
}

bool wants_gradient(const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

at::Tensor make_bands(std::int64_t parts, const at::Tensor& rows) {
  return rows.new_empty({parts, gpu::count_bands(rows.size(0)), rows.size(1)}, at::kFloat);
}

/// Sums each part of `bands` into the gradient of its parameter. Returns those that had none standing.
variable_list add_bands(const at::Tensor& bands, const variable_list& parameters) {
  gpu::AddBands add{bands.size(1), bands.size(2), bands.size(0), floats_of(bands)};
  variable_list fresh(parameters.size());
  for (std::size_t part = 0; part < parameters.size(); ++part) {
    if (!wants_gradient(parameters[part])) continue;
    const at::Tensor standing = standing_gradient(parameters[part]);
    if (!standing.defined()) fresh[part] = at::zeros_like(parameters[part]);
    add.gradients[part] = address_of(standing.defined() ? standing : fresh[part]);
  }
  if (std::ranges::any_of(parameters, wants_gradient)) run(add, parameters.front());
  return fresh;
}

/// The gradients of the input and the weight. The latter is undefined if it was added where it stands.
std::pair<at::Tensor, at::Tensor> product_backward(const at::Tensor& of_product, const at::Tensor& input,
                                                   const at::Tensor& weight) {
  const at::Tensor of_input = input.requires_grad() ? of_product.mm(weight) : at::Tensor();
  if (!weight.requires_grad()) return {of_input, {}};
  const at::Tensor standing = standing_gradient(weight);
  if (!standing.defined()) return {of_input, of_product.t().mm(input)};
  standing.addmm_(of_product.t(), input);
  return {of_input, {}};
}

/// A product, and one kernel for its bias, activation, dropout and residual.
struct ActivatedProduct : torch::autograd::Function<ActivatedProduct> {
  struct Plan {
    Activation activation;
    kernels::DropoutMask mask;
    bool has_residual;

    bool changes_gradient() const { return activation != Activation::linear || mask.probability > 0; }
    /// The sign of relu's output tells its slope, so the product need not be kept.
    bool keeps_output() const { return activation == Activation::relu && !has_residual; }
    bool keeps_product() const { return activation != Activation::linear && !keeps_output(); }
  };

  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const OptionalTensor& given_bias, const OptionalTensor& residual, Plan plan) {
    const at::Tensor bias = given_bias.value_or(at::Tensor());
    // cuBLAS adds a bias itself.
    const bool needs_kernel = plan.changes_gradient() || residual;
    const at::Tensor product = at::linear(input, weight, needs_kernel ? at::Tensor() : bias);
    at::Tensor output = plan.keeps_product() ? at::empty_like(product) : product;
    if (needs_kernel)
      run(gpu::BiasActivation{product.size(0), product.size(1), plan.activation, plan.mask,
                              address_of(product), address_of(bias),
                              address_of(residual.value_or(at::Tensor())), address_of(output)},
          product);
    context->save_for_backward(
        {input, weight, bias, plan.activation == Activation::linear ? at::Tensor() : product});
    remember(context, plan);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& bias = saved[2];
    const Plan& plan = recall<Plan>(context);
    const at::Tensor of_output = gradients[0].contiguous();
    const at::Tensor changed = plan.changes_gradient() ? at::empty_like(of_output) : at::Tensor();
    const at::Tensor bands = wants_gradient(bias) ? make_bands(1, of_output) : at::Tensor();
    const gpu::BiasActivation pass{of_output.size(0),    of_output.size(1),
                                   plan.activation,      plan.mask,
                                   address_of(saved[3]), plan.keeps_product() ? address_of(bias) : nullptr};
    if (changed.defined() || bands.defined())
      run(gpu::BiasActivationBackward{pass, address_of(of_output), address_of(changed), floats_of(bands)},
          of_output);
    const auto [of_input, of_weight] =
        product_backward(changed.defined() ? changed : of_output, saved[0], saved[1]);
    return {of_input,
            of_weight,
            bands.defined() ? add_bands(bands, {bias}).front() : at::Tensor(),
            plan.has_residual ? of_output : at::Tensor(),
            {}};
  }
};

/// A product, and one kernel for its bias, dropout, residual and layer norm. Without a weight, only the norm.
struct NormalizedProduct : torch::autograd::Function<NormalizedProduct> {
  struct Plan {
    kernels::DropoutMask mask;
    bool has_residual = false;
  };

  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& gain,
                            const at::Tensor& shift, const OptionalTensor& weight,
                            const OptionalTensor& given_bias, const OptionalTensor& residual, Plan plan) {
    const at::Tensor bias = given_bias.value_or(at::Tensor());
    const at::Tensor sum = weight ? at::linear(input, *weight) : input;
    const at::Tensor statistics = sum.new_empty({sum.size(0), 2}, at::kFloat);
    at::Tensor output = at::empty_like(sum);
    run(gpu::ResidualNorm{sum.size(0), sum.size(1), plan.mask, address_of(sum), address_of(bias),
                          address_of(residual.value_or(at::Tensor())), address_of(gain), address_of(shift),
                          weight ? address_of(sum) : nullptr, address_of(output), floats_of(statistics)},
        sum);
    context->save_for_backward({input, gain, shift, weight.value_or(at::Tensor()), bias, sum, statistics});
    remember(context, plan);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor &input = saved[0], &gain = saved[1], &shift = saved[2], &weight = saved[3];
    const at::Tensor &bias = saved[4], &sum = saved[5], &statistics = saved[6];
    const Plan& plan = recall<Plan>(context);
    const at::Tensor of_output = gradients[0].contiguous();
    const at::Tensor of_sum = at::empty_like(sum);
    const at::Tensor dropped = plan.mask.probability > 0 ? at::empty_like(sum) : at::Tensor();
    const at::Tensor bands = make_bands(3, sum);
    const gpu::ResidualNorm pass{.rows = sum.size(0),
                                 .width = sum.size(1),
                                 .mask = plan.mask,
                                 .input = address_of(sum),
                                 .gain = address_of(gain),
                                 .statistics = floats_of(statistics)};
    run(gpu::ResidualNormBackward{pass, address_of(of_output), address_of(of_sum), address_of(dropped),
                                  floats_of(bands)},
        sum);
    const variable_list of = add_bands(bands, {gain, shift, bias});
    if (!weight.defined()) return {of_sum, of[0], of[1], {}, {}, {}, {}};
    const auto [of_input, of_weight] = product_backward(dropped.defined() ? dropped : of_sum, input, weight);
    return {of_input, of[0], of[1], of_weight, of[2], plan.has_residual ? of_sum : at::Tensor(), {}};
  }
};

}  // namespace

void run(const gpu::Kernel& kernel, const at::Tensor& like) {
  RECORD_USER_SCOPE(launch_label);
  (like.is_cpu() ? gpu::emulate : gpu::launch)(kernel, kernel_dtype(like.scalar_type()));
}

void* address_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous());
  return tensor.data_ptr();
}

float* floats_of(const at::Tensor& tensor) {
  TORCH_INTERNAL_ASSERT(!tensor.defined() || tensor.scalar_type() == at::kFloat);
  return static_cast<float*>(address_of(tensor));
}

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                  const Epilogue& epilogue) {
  // The kernels see only addresses.
  for (const at::Tensor& term : {bias, epilogue.residual})
    TORCH_INTERNAL_ASSERT(!term.defined() ||
                          (term.dtype() == input.dtype() && term.size(-1) == weight.size(0)));
  const OptionalTensor residual = if_defined(as_rows(epilogue.residual));
  const OptionalTensor offsets = bias.defined() ? OptionalTensor(bias.contiguous()) : std::nullopt;
  const kernels::DropoutMask mask = draw_mask(epilogue.dropout);
  if (epilogue.norm && epilogue.activation == Activation::linear)
    return shaped_like(NormalizedProduct::apply(as_rows(input), epilogue.norm->gain, epilogue.norm->shift,
                                                OptionalTensor(weight), offsets, residual,
                                                NormalizedProduct::Plan{mask, residual.has_value()}),
                       input);

  const at::Tensor rows =
      ActivatedProduct::apply(as_rows(input), weight, offsets, residual,
                              ActivatedProduct::Plan{epilogue.activation, mask, residual.has_value()});
  return shaped_like(epilogue.norm ? cuda::layer_norm(rows, *epilogue.norm) : rows, input);
}

at::Tensor layer_norm(const at::Tensor& input, const NormWeights& norm) {
  TORCH_INTERNAL_ASSERT(norm.gain.dtype() == input.dtype() && norm.gain.numel() == input.size(-1));
  return shaped_like(NormalizedProduct::apply(as_rows(input), norm.gain, norm.shift, OptionalTensor(),
                                              OptionalTensor(), OptionalTensor(), NormalizedProduct::Plan()),
                     input);
}

}  // namespace ckpt::train::cuda
