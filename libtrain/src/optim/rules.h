#pragma once

// The arithmetic of Adam and NAG: one pass on a CPU, and in `plain` its twin for other devices.
// `decay` is the share of each weight that weight decay takes.

#include "kernels/steps.h"
#include "optim/optimizer.h"

namespace ckpt::train {

void step_adam(const UpdateSlice& slice, double decay, const kernels::AdamStep& step);
void step_nag(const UpdateSlice& slice, double decay, const kernels::NagStep& step);

namespace cuda {
/// See Optimizer::update_in_one_pass.
void step_adam(const UpdateSlice& slice, const at::Tensor& rounded, double decay,
               const kernels::AdamStep& step);
}  // namespace cuda

namespace plain {
void step_adam(const UpdateSlice& slice, double decay, const kernels::AdamStep& step);
void step_nag(const UpdateSlice& slice, double decay, const kernels::NagStep& step);
}  // namespace plain

}  // namespace ckpt::train
