#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ckpt/value.h"

namespace ckpt {

struct NumpyType {
  DType dtype;
  bool big_endian = false;
};

/// Reads a type string such as `<f4`. Null for the types that no tensor has: text, objects, records, dates.
std::optional<NumpyType> numpy_type(std::string_view description);
/// The same from a pickled `numpy.dtype`.
std::optional<NumpyType> numpy_type(const Value& pickled);
/// `<f4`. Null for the types that NumPy lacks.
std::optional<std::string> numpy_description(DType dtype);

/// The tensor of an array's bytes.
Tensor numpy_tensor(NumpyType type, Shape shape, bool column_major, StoragePtr bytes);

/// `multiarray.scalar` for that function of NumPy 1 or 2, whose core packages differ in name. Else empty.
std::string numpy_core_name(const Value& function);

/// The number in a pickled NumPy scalar.
std::optional<Value> numpy_scalar(const Object& object);

}  // namespace ckpt
