#pragma once

#include <optional>

#include "ckpt/rewrite.h"

namespace ckpt {

struct MergeOptions {
  /// weight += scale * (alpha / rank) * B A. What the adapter holds whole is not scaled.
  double scale = 1;
  /// Of the weights that change. By default each keeps its own.
  std::optional<DType> dtype;
};

/// Bakes a LoRA into its base, lazily, in float32 and with one rounding. `adapter` is a folder that PEFT has
/// saved. A quantized base is dequantized. Throws if a tensor of the adapter has no place in the base, or its
/// config sets an option that is not implemented.
Rewrite merge(Rewrite base, const Checkpoint& adapter, const MergeOptions& options = {},
              Progress& progress = Progress::unwatched());

}  // namespace ckpt
