#pragma once

// The ways in which a state dict stores a weight as several tensors. Each is a file here, and a row in
// table.cpp.

#include <optional>
#include <string>
#include <vector>

#include "encodings/logical_tensor.h"

namespace ckpt {

/// The tensors of one module, by their names within it.
using ModuleTensors = std::vector<std::pair<std::string, Value>>;

/// A tensor that may hold codes, with all that could tell.
struct Codes {
  std::string key;
  Tensor tensor;
  std::shared_ptr<const ModuleTensors> module;
  /// config.json's `quantization_config`.
  Value settings;

  /// Another tensor of the module, or null.
  const Tensor* find(const std::string& glob) const;
  /// The same, but throws unless it is there and holds `count` real numbers, if that is given.
  const Tensor& need(const std::string& glob, std::optional<std::uint64_t> count = {}) const;

  std::string dtype() const { return std::string(name_of(tensor.dtype)); }
  /// The shape of the values, of which each element of the last dimension packs `count`.
  Shape unpacked(std::int64_t count) const;
  /// The bits that are stored for each of so many values, as in `int4`.
  std::string integer_type(const Shape& shape) const;

  /// `quant_method`, or empty.
  std::string method() const;
  /// Throws if the settings name another method, since libraries give the same keys other meanings.
  void need_method(std::initializer_list<std::string_view> methods) const;
};

struct Encoding {
  /// Null unless the tensor holds its codes.
  std::optional<LogicalTensor> (*identify)(const Codes&) = nullptr;
  /// The values, as lazy float32. Throws if a part is absent or does not fit.
  Tensor (*decode)(const Codes&, const Shape&) = nullptr;
  /// Globs of the other keys that decoding uses up. `%` stands for that of the codes.
  std::string_view parts;
  /// Its quantizer turns GPT-2's Conv1D into a linear layer, whose weight is the transpose.
  bool transposes_conv1d = false;
};

/// What the first encoding that knows the codes makes of them.
std::optional<LogicalTensor> identify(const Codes& codes, bool is_conv1d);

/// The name of the weight that codes of this name stand for: `fc.weight` for `fc.qweight`.
std::string decoded_name(std::string_view name);

inline bool is_matrix(const Tensor* tensor) {
  return tensor && tensor->shape.size() == 2 && tensor->element_count() > 0;
}

}  // namespace ckpt
