#pragma once

#include <string>
#include <vector>

#include "layout/layout.h"

namespace ckpt {

/// One path to a tensor.
struct NamedTensor {
  std::string path;
  /// Its name as a state dict would have it: the keys below its section, joined by dots.
  std::string name;
  Value value;
  std::size_t section = 0;
  Role role = Role::other;
  /// The mapping that holds it, if only mappings lie between it and its section. Not so inside a module.
  const Dict* state_dict = nullptr;

  TensorRecord& record() const { return *value.record(); }
  Tensor& tensor() const { return value.record()->tensor; }
  bool is_weight() const { return role == Role::weights; }
  bool is_training_state() const { return role == Role::optimizer || role == Role::ema; }

  /// True if a shell pattern matches its path or its name.
  bool matches(const std::string& glob) const;

  // These see through an encoding.
  std::string dtype_name() const;
  const Shape& shape() const { return record().encoding.empty() ? tensor().shape : record().encoded_shape; }
};

/// Every tensor of a checkpoint, under each of its names, in the file's order.
struct Inventory {
  /// Its sections include an `other` one for each top-level key with tensors that the layout does not
  /// explain.
  Layout layout;
  std::vector<NamedTensor> tensors;
};

Inventory take_inventory(const Checkpoint& checkpoint);

/// The floating dtype, of at least `least_size` bytes, that most elements of the weights have.
std::optional<DType> main_dtype(const Inventory& inventory, std::size_t least_size = 1);

/// The layer of a weight (`encoder.layers.3`), or else the module that holds it.
std::string module_of(std::string_view name);

}  // namespace ckpt
