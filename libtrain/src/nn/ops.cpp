#include "nn/ops.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/native_dropout.h>

#include "kernels/epilogue.h"
#include "nn/backend.h"
#include "nn/cuda_ops.h"
#include "nn/fused.h"
#include "nn/parallel.h"

namespace ckpt::train {
namespace {

at::Tensor masked(const at::Tensor& tensor, kernels::DropoutMask mask) {
  constexpr std::int64_t range = 4096;
  const at::Tensor input = widened(tensor);
  const at::Tensor output = at::empty_like(input);
  const float* const from = input.const_data_ptr<float>();
  auto* const to = output.mutable_data_ptr<float>();
  parallel_for_each((input.numel() + range - 1) / range, range, [&](std::int64_t index) {
    const std::int64_t first = index * range;
    const auto count = static_cast<std::size_t>(std::min(range, input.numel() - first));
    kernels::apply_epilogue({.width = count, .input = from + first, .output = to + first},
                            kernels::FusedActivation::none, mask[index]);
  });
  return output.to(tensor.scalar_type());
}

struct Dropout : torch::autograd::Function<Dropout> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, kernels::DropoutMask mask) {
    remember(context, mask);
    return masked(input, mask);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    return {masked(gradients[0], recall<kernels::DropoutMask>(context)), {}};
  }
};

/// LibTorch's own backward pass fills a temporary the size of the table.
struct LookUp : torch::autograd::Function<LookUp> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& table, const at::Tensor& indices,
                            std::int64_t fixed_row) {
    context->save_for_backward({table, indices});
    remember(context, fixed_row);
    return at::embedding(table, indices);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor rows = saved[1].flatten();
    const at::Tensor fixed = rows.eq(recall<std::int64_t>(context)).unsqueeze(1);
    standing_gradient(saved[0]).index_add_(
        0, rows, gradients[0].reshape({-1, saved[0].size(1)}).masked_fill(fixed, 0));
    return {{}, {}, {}};
  }
};

}  // namespace

at::Tensor upload(const at::Tensor& tensor, at::Device device) {
  return device.is_cpu() ? tensor : tensor.pin_memory().to(device, /*non_blocking=*/true);
}

at::Tensor to_tensor(std::span<const std::int64_t> numbers, at::Device device) {
  // From pinned memory, a copy to a GPU does not make the host wait.
  const at::Tensor tensor =
      at::empty({std::ssize(numbers)}, at::TensorOptions(at::kLong).pinned_memory(!device.is_cpu()));
  std::ranges::copy(numbers, tensor.mutable_data_ptr<std::int64_t>());
  return tensor.to(device, /*non_blocking=*/true);
}

at::Tensor to_tensor(const TokenMatrix& matrix, at::Device device) {
  return to_tensor(matrix.tokens, device).view({matrix.rows, matrix.columns});
}

at::ScalarType product_type(const at::Tensor& tensor) {
  return backend_on(tensor.device()) == Backend::vector ? at::kFloat : tensor.scalar_type();
}

kernels::DropoutMask draw_mask(double probability) {
  if (probability == 0) return {};
  auto* const generator = at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
  const std::scoped_lock lock(generator->mutex_);
  return {static_cast<float>(probability), generator->random64()};
}

at::Tensor layer_norm(const at::Tensor& input, const NormWeights& norm) {
  if (backend_on(input.device()) == Backend::cuda) return cuda::layer_norm(input, norm);
  return at::layer_norm(input, norm.gain.sizes(), norm.gain, norm.shift);
}

at::Tensor dropout(const at::Tensor& input, double probability, Mode mode) {
  if (in_mode(probability, mode) == 0) return input;
  if (backend_on(input.device()) == Backend::vector) return Dropout::apply(input, draw_mask(probability));
  return std::get<0>(at::native_dropout(input, probability, true));
}

at::Tensor embed(const at::Tensor& table, const at::Tensor& indices, std::int64_t fixed_row) {
  // Adding a frequent word's rows one by one would lose digits in half precision, and on a GPU their order.
  const bool adds_in_place = backend_on(table.device()) == Backend::vector &&
                             table.scalar_type() == at::kFloat && standing_gradient(table).defined();
  return adds_in_place ? LookUp::apply(table, indices, fixed_row) : at::embedding(table, indices, fixed_row);
}

}  // namespace ckpt::train
