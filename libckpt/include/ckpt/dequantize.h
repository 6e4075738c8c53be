#pragma once

#include <optional>

#include "ckpt/rewrite.h"

namespace ckpt {

struct DequantizeOptions {
  /// Of the decoded weights. By default the one that config.json names, or else that of the other weights.
  std::optional<DType> dtype;
};

/// Replaces the codes and scales of each quantized weight by its values, lazily, and takes
/// `quantization_config` out of config.json. Throws if it cannot decode one of them.
Rewrite dequantize(Rewrite draft, const DequantizeOptions& options = {});

}  // namespace ckpt
