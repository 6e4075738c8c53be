#pragma once

#include <ATen/core/Tensor.h>

#include "checkpoints/saved_run.h"
#include "nn/parameters.h"
#include "tasks/task.h"

namespace ckpt::train {

/// Throws unless `stored` has exactly the parameters of `store`, in their shapes. If `resizes_embeddings`, a
/// table with a row for each symbol may have another number of rows. No weight is read.
void check_weights(const ParameterStore& store, const StoredWeights& stored, const Task& task,
                   bool resizes_embeddings);

/// Flat fp32 weights on the CPU, from weights that passed check_weights. Missing rows are drawn afresh.
at::Tensor read_weights(const ParameterStore& store, const StoredWeights& stored);

/// What `stored` holds under the first of a parameter's names that it has, or null.
const Tensor* find_weight(const StoredWeights& stored, const Parameter& parameter);

/// fairseq's state dict over flat values, in their dtype. Tied names share a storage.
Value state_dict(const ParameterStore& store, const at::Tensor& flat);

}  // namespace ckpt::train
