#include "model/numpy.h"

#include <algorithm>
#include <array>

#include "ckpt/error.h"
#include "kernels/numbers.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt {
namespace {

constexpr auto type_codes = std::to_array<std::pair<std::string_view, DType>>({
    {"f8", DType::float64},
    {"f4", DType::float32},
    {"f2", DType::float16},
    {"c16", DType::complex128},
    {"c8", DType::complex64},
    {"i8", DType::int64},
    {"i4", DType::int32},
    {"i2", DType::int16},
    {"i1", DType::int8},
    {"u8", DType::uint64},
    {"u4", DType::uint32},
    {"u2", DType::uint16},
    {"u1", DType::uint8},
    {"b1", DType::boolean},
});

}  // namespace

std::optional<NumpyType> numpy_type(std::string_view description) {
  const bool big_endian = description.starts_with('>');
  if (description.find_first_of("<>|=") == 0) description.remove_prefix(1);
  for (const auto& [code, dtype] : type_codes) {
    if (code == description) return NumpyType{dtype, big_endian};
  }
  return std::nullopt;
}

std::optional<NumpyType> numpy_type(const Value& pickled) {
  const Object* object = pickled.object();
  if (!object || object->type_name() != "numpy.dtype" || object->arguments.empty()) return std::nullopt;
  std::string description(object->state["1"].text().value_or(""));
  return numpy_type(std::string_view(description.append(object->arguments[0].text().value_or(""))));
}

std::optional<std::string> numpy_description(DType dtype) {
  for (const auto& [code, candidate] : type_codes) {
    if (candidate == dtype) return (size_of(dtype) == 1 ? "|" : "<") + std::string(code);
  }
  return std::nullopt;
}

Tensor numpy_tensor(NumpyType type, Shape shape, bool column_major, StoragePtr bytes) {
  if (type.big_endian) bytes = byte_swapped(std::move(bytes), component_size(type.dtype));
  if (!column_major) return make_tensor(type.dtype, std::move(shape), std::move(bytes));
  std::ranges::reverse(shape);
  return transposed(make_tensor(type.dtype, std::move(shape), std::move(bytes)));
}

std::string numpy_core_name(const Value& function) {
  if (!function.global()) return "";
  const std::string name = function.global()->qualified();
  for (const std::string_view package : {"numpy.core.", "numpy._core."}) {
    if (name.starts_with(package)) return name.substr(package.size());
  }
  return "";
}

std::optional<Value> numpy_scalar(const Object& object) {
  if (object.arguments.size() != 2 || numpy_core_name(object.type) != "multiarray.scalar")
    return std::nullopt;
  const auto type = numpy_type(object.arguments[0]);
  const String* bytes = object.arguments[1].string();
  if (!type || !bytes || !can_decode(type->dtype) || bytes->data.size() != size_of(type->dtype)) {
    return std::nullopt;
  }
  return value_at(numpy_tensor(*type, {}, false, make_storage(bytes->data)), 0);
}

}  // namespace ckpt
