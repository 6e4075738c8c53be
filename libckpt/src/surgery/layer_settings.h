#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// What becomes of one stack of layers.
struct StackChange {
  std::string stack;
  std::int64_t depth = 0;
  /// The old number of each new layer. All of them, for a stack that stays as it is.
  std::vector<std::int64_t> kept;
  /// A setting lists the kind of each layer, and has followed.
  bool has_layer_types = false;
};

/// Updates the settings that count or list the stacks' layers.
void follow_layers_in_settings(Rewrite& draft, std::vector<StackChange>& changes);

}  // namespace ckpt
