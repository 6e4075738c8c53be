#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <vector>

#include "nn/parameters.h"
#include "optim/flat_range.h"
#include "optim/loss_scaler.h"
#include "optim/optimizer.h"

namespace ckpt::train {

/// All that an optimizer remembers. The tensors are flat and in fp32, whatever the precision of the model.
struct OptimizerState {
  std::shared_ptr<Optimizer> rule;
  /// The weights that it steps and has tensors for: all of them, unless ranks share the state out.
  FlatRange own;
  std::vector<at::Tensor> moments;
  /// For each parameter. One without a gradient sits an update out, so these can differ.
  std::vector<std::int64_t> steps;
  /// Undefined unless half-precision weights have master copies.
  at::Tensor master_weights;
  /// In fp16 only.
  std::optional<LossScaler> scaler;

  /// The state before the first update, on the device of `store`.
  OptimizerState(std::unique_ptr<Optimizer> optimizer, const ParameterStore& store, FlatRange stepped);
};

/// The most that apply_update allocates.
std::int64_t update_bytes(std::int64_t parameters, at::Device device, at::ScalarType dtype, bool has_masters);

/// Adds the gradient of `loss`, times the loss scale, to the parameters' gradients.
void accumulate_gradients(const at::Tensor& loss, const OptimizerState& state);

/// A scalar in fp64, on the device of `flat`.
at::Tensor squared_norm(const at::Tensor& flat);

struct UpdateSettings {
  /// Of the gradients as they stand.
  double summed_norm = 0;
  double rate = 0;
  /// The summed gradients are divided by this, unless it is zero.
  double sample_size = 1;
  /// Zero for no clipping.
  double max_norm = 0;
  /// What the gradients have been divided by already.
  double divisor = 1;
};

/// Clips the gradients, steps the weights and clears the gradients. Returns their norm before clipping, or
/// nothing if they overflowed in fp16 and the weights were left alone.
std::optional<double> apply_update(ParameterStore& store, OptimizerState& state,
                                   const UpdateSettings& settings);

}  // namespace ckpt::train
