#include "optim/updater.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "nn/backend.h"
#include "optim/diverged.h"

namespace ckpt::train {
namespace {

/// On a CPU a slice stays in the cache through all the steps of an update. A GPU wants few, large launches.
std::int64_t slice_elements(at::Device device) {
  return backend_on(device) == Backend::vector ? 1 << 17 : 1 << 26;
}

/// Neighbouring parameters that are at the same step.
struct Run {
  FlatRange range;
  std::int64_t step;
};

std::vector<Run> advance_steps(const ParameterStore& store, std::vector<std::int64_t>& steps) {
  std::vector<Run> runs;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const Parameter& parameter = store.parameters()[index];
    if (!parameter.touched) continue;
    const std::int64_t step = ++steps[index];
    if (runs.empty() || runs.back().range.end != parameter.offset || runs.back().step != step)
      runs.push_back({{parameter.offset, parameter.offset}, step});
    runs.back().range.end += parameter.extent();
  }
  return runs;
}

void step_weights(const ParameterStore& store, OptimizerState& state, double gradient_factor, double rate) {
  const at::Tensor weights = state.own.of(store.weights());
  const at::Tensor gradients = state.own.of(store.gradients());
  const bool has_kernels = backend_on(weights.device()) == Backend::cuda;
  const std::int64_t stride = slice_elements(weights.device());
  for (const Run& run : advance_steps(store, state.steps)) {
    const FlatRange own = run.range.within(state.own).from(state.own.begin);
    for (std::int64_t first = own.begin; first < own.end; first += stride) {
      const auto cut = [&](const at::Tensor& flat) {
        return flat.defined() ? flat.slice(0, first, std::min(first + stride, own.end)) : flat;
      };
      const at::Tensor rounded = cut(weights);
      UpdateSlice slice{.weights = cut(state.master_weights),
                        .gradient = cut(gradients),
                        .gradient_factor = gradient_factor,
                        .step = run.step};
      for (const at::Tensor& moment : state.moments) slice.moments.push_back(cut(moment));
      if (has_kernels && state.rule->update_in_one_pass(slice, rounded, rate)) continue;

      // For fp32 buffers these stay views, and the rule works in place.
      if (!slice.weights.defined()) slice.weights = rounded.to(at::kFloat);
      slice.gradient = slice.gradient.to(at::kFloat);
      state.rule->update(slice, rate);
      if (rounded.scalar_type() != at::kFloat) rounded.copy_(slice.weights);
    }
  }
  state.rule->finish_update(rate);
}

}  // namespace

OptimizerState::OptimizerState(std::unique_ptr<Optimizer> optimizer, const ParameterStore& store,
                               FlatRange stepped)
    : rule(std::move(optimizer)),
      own(stepped),
      moments(rule->moment_names().size()),
      steps(store.parameters().size()) {
  for (at::Tensor& moment : moments)
    moment = at::zeros({own.size()}, store.weights().options().dtype(at::kFloat));
}

std::int64_t update_bytes(std::int64_t parameters, at::Device device, at::ScalarType dtype,
                          bool has_masters) {
  // The root of Adam's second moment, and the widened gradient and weights.
  const std::int64_t temporaries = dtype == at::kFloat ? 1 : has_masters ? 2 : 3;
  return temporaries * std::min(parameters, slice_elements(device)) *
         static_cast<std::int64_t>(sizeof(float));
}

void accumulate_gradients(const at::Tensor& loss, const OptimizerState& state) {
  if (loss.requires_grad()) (state.scaler ? loss * state.scaler->scale() : loss).backward();
}

at::Tensor squared_norm(const at::Tensor& flat) {
  // By slices, since one fp32 sum over many millions of elements loses digits.
  std::vector<at::Tensor> norms;
  for (const at::Tensor& slice : flat.split(slice_elements(flat.device())))
    norms.push_back(at::linalg_vector_norm(slice, 2, std::nullopt, false, at::kFloat));
  return at::stack(norms).to(at::kDouble).square().sum();
}

std::optional<double> apply_update(ParameterStore& store, OptimizerState& state,
                                   const UpdateSettings& settings) {
  const at::NoGradGuard no_gradients;
  double factor =
      settings.divisor / (std::max(settings.sample_size, 1.0) * (state.scaler ? state.scaler->scale() : 1));
  const double norm = factor * settings.summed_norm;
  if (!std::isfinite(norm)) {
    if (!state.scaler)
      throw Diverged("the gradients are NaN or infinite",
                     Hint{"lower --lr, warm up for longer, or set --clip-norm"});
    state.scaler->note_overflow();
    store.clear_gradients();
    return std::nullopt;
  }

  if (settings.max_norm > 0) factor *= std::min(1.0, settings.max_norm / (norm + 1e-6));
  step_weights(store, state, factor, settings.rate);
  if (state.scaler) state.scaler->note_clean_update();
  store.clear_gradients();
  return norm;
}

}  // namespace ckpt::train
