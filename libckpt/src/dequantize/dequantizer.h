#pragma once

#include <unordered_map>

#include "ckpt/dequantize.h"

namespace ckpt {

/// The values of each decoded weight, before they were rounded.
using ExactValues = std::unordered_map<const TensorRecord*, Tensor>;

/// dequantize() for the main weights alone. With no quantized weight, it changes nothing.
ExactValues dequantize_root(Rewrite& draft, const DequantizeOptions& options);

}  // namespace ckpt
