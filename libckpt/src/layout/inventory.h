#pragma once

#include <memory>
#include <string>
#include <vector>

#include "encodings/logical_tensor.h"
#include "layout/layout.h"

namespace ckpt {

/// What a tensor's elements are. Only `dense` ones can be cast or averaged without more thought.
enum class Form : std::uint8_t {
  dense,
  /// A quantized weight is its codes, with the scales, zero points and codebooks that lie beside them.
  codes,
  scales,
  /// One rank's piece of a weight.
  shard,
  /// All the values of a tensor subclass, such as a replicated DTensor.
  wrapped,
  /// The indices or the values of a sparse tensor.
  sparse,
  mask,
  /// The `u` or `v` by which spectral normalization estimates a weight's norm.
  spectral_vector,
  /// A tensor of a pickled module that the module's state dict would not have.
  attribute,
  /// It has a shape and no values.
  meta,
  placeholder,
  version,
};

/// One path to a tensor.
struct NamedTensor {
  std::string path;
  /// Its name as a state dict would have it: the keys below its section, joined by dots.
  std::string name;
  Value value;
  std::size_t section = 0;
  Role role = Role::other;
  Form form = Form::dense;
  /// As its section's is_model().
  bool is_model = false;
  bool in_module = false;
  /// The mapping that holds it, if only mappings lie between it and its section. Not so inside a module.
  const Dict* state_dict = nullptr;
  /// Null where the tensor stands for itself.
  std::shared_ptr<const LogicalTensor> logical;

  TensorRecord& record() const { return *value.record(); }
  Tensor& tensor() const { return value.record()->tensor; }
  bool is_weight() const { return role == Role::weights; }
  bool is_training_state() const { return role == Role::optimizer || role == Role::ema; }
  /// A state dict holds these for its loader rather than for the model.
  bool is_for_loader() const { return form == Form::placeholder || form == Form::version; }

  /// True if a shell pattern matches its path or its name.
  bool matches(const std::string& glob) const;

  // These see through an encoding.
  std::string dtype_name() const;
  const Shape& shape() const { return logical ? logical->shape : tensor().shape; }
  /// What it adds to the model's count of parameters.
  std::uint64_t parameters() const;
};

/// A section whose tensors repeat the names and shapes of live weights.
struct Ema {
  std::size_t section = 0;
  /// The networks that it matches best. Which one it averages is known only if there is one.
  std::vector<std::string> networks;
  struct Twins {
    std::size_t average;
    std::size_t live;
  };
  std::vector<Twins> twins;
  /// The live weights of its network that it lacks.
  std::vector<std::size_t> lacking;
};

/// Every tensor of a checkpoint, under each of its names, in the file's order.
struct Inventory {
  /// Its sections include an unidentified one for each top-level key with tensors that the layout does not
  /// explain.
  Layout layout;
  std::vector<NamedTensor> tensors;
  std::vector<Ema> emas;
};

/// Of the root alone, which in a folder is the main weights.
Inventory take_inventory(const Checkpoint& checkpoint);

/// The floating dtype, of at least `least_size` bytes, that most elements of the plain weights have.
std::optional<DType> main_dtype(const Inventory& inventory, std::size_t least_size = 1);

/// The layer of a weight (`encoder.layers.3`), or else the module that holds it.
std::string module_of(std::string_view name);

}  // namespace ckpt
