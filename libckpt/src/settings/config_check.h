#pragma once

#include <string>
#include <vector>

#include "layout/inventory.h"

namespace ckpt {

/// A field of a config, by which the model's loader would build other tensors than those stored.
struct ConfigMismatch {
  /// Such as `num_key_value_heads` or `text_config.vocab_size`.
  std::string field;
  std::string message;
  std::vector<std::string> paths;
};

/// Of the main weights, and only for the model types whose shapes ckpt knows.
std::vector<ConfigMismatch> check_config(const Checkpoint& checkpoint, const Inventory& inventory);

}  // namespace ckpt
