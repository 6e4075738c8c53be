#pragma once

#include "kernels/view.h"

namespace ckpt::train::kernels {

/// A matrix product on one thread. An element's sum does not depend on which others are asked for with it.
void multiply_matrices(View left, View right, Destination product);
/// The same with sums in fp32. Each operand has contiguous rows or contiguous columns.
void multiply_matrices(Bf16View left, Bf16View right, Destination product);

}  // namespace ckpt::train::kernels
