#pragma once

#include <ATen/core/Tensor.h>

#include "checkpoints/saved_run.h"
#include "nn/parameters.h"
#include "tasks/task.h"

namespace ckpt::train {

/// Throws unless `stored` has exactly the parameters of `store`, in their shapes. If `resizes_embeddings`, a
/// table with a row for each symbol may be of another vocabulary. No weight is read.
void check_weights(const ParameterStore& store, StoredWeights& stored, const Task& task,
                   bool resizes_embeddings);

/// Flat fp32 weights on the CPU, from weights that passed check_weights. Missing rows are drawn afresh.
/// Throws, naming it, if one is not finite.
/// If some are `fresh`, they keep their values in `initial`, which is then the result.
at::Tensor read_weights(const ParameterStore& store, const StoredWeights& stored,
                        const at::Tensor& initial = {});

/// Gives the parameters the same values one at a time, with the projections packed, so that no weight is
/// held twice. The model can then generate on a CPU, and not train.
void read_packed_weights(ParameterStore& store, const StoredWeights& stored, kernels::WeightType type);

/// It takes no memory, unlike isfinite(), and NaN passes through it.
bool is_finite(const at::Tensor& values);

/// The first parameter that holds NaN or an infinity among the `flat` values, or null.
const Parameter* find_nonfinite(const ParameterStore& store, const at::Tensor& flat);

/// Throws, blaming `file`, if a weight that came from there has overflowed the precision that `store` holds.
void check_no_overflow(const ParameterStore& store, const std::filesystem::path& file);

/// What `stored` holds under the first of a parameter's names that it has, or null.
const Tensor* find_weight(const StoredWeights& stored, const Parameter& parameter);

/// fairseq's state dict over flat values, in their dtype. Tied names share a storage.
Value state_dict(const ParameterStore& store, const at::Tensor& flat);

}  // namespace ckpt::train
