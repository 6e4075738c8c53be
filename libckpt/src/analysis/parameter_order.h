#pragma once

#include <vector>

#include "layout/inventory.h"

namespace ckpt {

/// A model's parameters as `named_parameters()` lists them: its weights, without buffers and tied names.
struct ParameterOrder {
  /// Indices into the inventory.
  std::vector<std::size_t> names;
  /// For each tensor of the inventory, the first name that it is tied to or a copy of.
  std::vector<std::size_t> first_names;
  /// The container has kept the model's order, as PyTorch's does and safetensors does not.
  bool is_kept = true;
  /// It is kept, or else ckpt knows the model well enough to order the parameters that have one shape.
  bool is_known = true;
};

/// Reads as much of the weights as it takes to tell copies, since some files store each tied name.
ParameterOrder parameter_order(const Checkpoint& checkpoint, const Inventory& inventory);

}  // namespace ckpt
