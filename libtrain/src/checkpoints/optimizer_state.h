#pragma once

#include <ATen/core/Tensor.h>

#include "checkpoints/saved_run.h"
#include "optim/updater.h"

namespace ckpt::train {

/// fairseq's `last_optimizer_state`, with what only we keep under the key `ckpt`. If `flattened`, it has one
/// entry for all parameters, as fairseq's --fp16 expects. The state must be whole.
Value export_optimizer_state(const OptimizerState& state, const ParameterStore& store, double rate,
                             bool flattened);

/// Throws unless `rule` wrote the optimizer state of `run`, in whatever precision. No tensor is read.
void check_optimizer(const SavedRun& run, const Optimizer& rule);

/// Reads the optimizer state of `run`, flattened or not, as far as `state` has tensors for it.
void import_optimizer_state(const SavedRun& run, const ParameterStore& store, OptimizerState& state);

/// Replaces flat fp32 `weights` by the master weights of `run`, for each parameter whose masters round to the
/// stored weights. Any other has been edited since.
void refine_from_master_weights(const SavedRun& run, const ParameterStore& store, const at::Tensor& weights);

}  // namespace ckpt::train
