#include "optim/rules.h"

#include "nn/backend.h"
#include "nn/cuda_ops.h"
#include "nn/parallel.h"

namespace ckpt::train {
namespace {

template <typename Step>
void run_kernel(void (*kernel)(const kernels::UpdateBuffers&, const Step&), const UpdateSlice& slice,
                double decay, const Step& step) {
  constexpr std::int64_t stretch_size = 1 << 14;
  const std::int64_t size = slice.weights.numel();
  parallel_for_each((size + stretch_size - 1) / stretch_size, stretch_size, [&](std::int64_t index) {
    const std::int64_t first = index * stretch_size;
    kernels::UpdateBuffers range{.count = static_cast<std::size_t>(std::min(stretch_size, size - first)),
                                 .weights = slice.weights.data_ptr<float>() + first,
                                 .gradient = slice.gradient.data_ptr<float>() + first,
                                 .gradient_factor = static_cast<float>(slice.gradient_factor),
                                 .decay = static_cast<float>(decay)};
    for (std::size_t moment = 0; moment < slice.moments.size(); ++moment)
      range.moments.at(moment) = slice.moments[moment].data_ptr<float>() + first;
    kernel(range, step);
  });
}

}  // namespace

void step_adam(const UpdateSlice& slice, double decay, const kernels::AdamStep& step) {
  if (backend_on(slice.weights.device()) != Backend::vector) return plain::step_adam(slice, decay, step);
  run_kernel(kernels::step_adam, slice, decay, step);
}

void step_nag(const UpdateSlice& slice, double decay, const kernels::NagStep& step) {
  if (backend_on(slice.weights.device()) != Backend::vector) return plain::step_nag(slice, decay, step);
  run_kernel(kernels::step_nag, slice, decay, step);
}

void cuda::step_adam(const UpdateSlice& slice, const at::Tensor& rounded, double decay,
                     const kernels::AdamStep& step) {
  run(gpu::AdamUpdate{.count = rounded.numel(),
                      .step = step,
                      .gradient_factor = static_cast<float>(slice.gradient_factor),
                      .decay = static_cast<float>(decay),
                      .gradient = address_of(slice.gradient),
                      .weights = address_of(rounded),
                      .master_weights = floats_of(slice.weights),
                      .mean = floats_of(slice.moments[0]),
                      .square = floats_of(slice.moments[1])},
      rounded);
}

void plain::step_adam(const UpdateSlice& slice, double decay, const kernels::AdamStep& step) {
  const at::Tensor& gradient = slice.gradient.mul_(slice.gradient_factor);
  const at::Tensor& mean = slice.moments[0].lerp_(gradient, step.mean_share);
  const at::Tensor& square = slice.moments[1].lerp_(gradient.square_(), step.square_share);
  if (decay != 0) slice.weights.add_(slice.weights, -decay);
  slice.weights.addcdiv_(mean, square.sqrt().add_(step.epsilon), -step.rate);
}

void plain::step_nag(const UpdateSlice& slice, double decay, const kernels::NagStep& step) {
  const at::Tensor& descent = slice.gradient.mul_(-step.rate * slice.gradient_factor);
  const at::Tensor& velocity = slice.moments[0].mul_(step.carried).add_(descent);
  if (decay != 0) slice.weights.add_(slice.weights, -decay);
  slice.weights.add_(velocity, step.momentum).add_(descent);
}

}  // namespace ckpt::train
