#pragma once

// An optimizer numbers its state, or lays it end to end. This gives it back its parameters' names.

#include <optional>
#include <string>
#include <vector>

#include "layout/inventory.h"

namespace ckpt {

/// What an optimizer keeps for one parameter. The numbers are indices into the inventory.
struct ParameterState {
  std::size_t state = 0;
  /// One weight, or each that it may belong to where nothing tells them apart. Empty if nothing is known.
  std::vector<std::size_t> owners;
  /// Where it starts in a tensor that holds all the parameters' state.
  std::optional<std::int64_t> offset;

  /// In its parameter's shape, if it is a part of a flat tensor.
  Tensor values(const Inventory& inventory) const;
};

/// For each tensor of optimizer state, in their order; for a flat one, each of its parts. A state belongs to
/// the parameter whose name or tensor is its key, or else to the one that has its place and shape.
std::vector<ParameterState> find_state_owners(const Checkpoint& checkpoint, const Inventory& inventory);

}  // namespace ckpt
