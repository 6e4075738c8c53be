#pragma once

namespace ckpt::train {

/// Makes LibTorch take large CPU tensors from one stretch of huge pages, lowest address first. malloc would
/// fault in fresh pages for each step's tensors, or else leave ever more holes as their shapes vary.
void use_tensor_arena();

}  // namespace ckpt::train
