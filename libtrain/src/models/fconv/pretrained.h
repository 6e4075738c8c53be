#pragma once

#include <optional>

#include "models/fconv/options.h"
#include "models/model.h"

namespace ckpt::train::fconv {

/// The network that a fused model is built around.
struct Pretrained {
  Blueprint blueprint;
  /// Its own checkpoint's weights. Absent if the fused model is loaded from one that holds them.
  std::optional<StoredWeights> weights;
};

/// Finds its settings, and records them in `in`, so that checkpoints from now on need no other file.
Pretrained find_pretrained(const NetworkOptions& fused, const OptionGroup& in, const ModelContext& context);

}  // namespace ckpt::train::fconv
