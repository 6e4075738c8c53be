#include "hdf5/types.h"

#include <algorithm>
#include <array>

#include "kernels/numbers.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/limits.h"

namespace ckpt::hdf5 {
namespace {

Handle copy_of(hid_t type) { return Handle(H5Tcopy(type)); }

Handle short_float(std::size_t exponent_bits) {
  Handle type = copy_of(H5T_IEEE_F32LE);
  check(H5Tset_fields(type, 15, 15 - exponent_bits, exponent_bits, 0, 15 - exponent_bits));
  check(H5Tset_size(type, 2));
  check(H5Tset_ebias(type, (std::size_t{1} << (exponent_bits - 1)) - 1));
  return type;
}

Handle complex_of(DType part) {
  Handle type(H5Tcreate(H5T_COMPOUND, 2 * size_of(part)));
  check(H5Tinsert(type, "r", 0, make_type(part)));
  check(H5Tinsert(type, "i", size_of(part), make_type(part)));
  return type;
}

Handle boolean_type() {
  Handle type(H5Tenum_create(H5T_STD_I8LE));
  for (std::int8_t value = 0; const char* name : {"FALSE", "TRUE"}) {
    check(H5Tenum_insert(type, name, &value));
    ++value;
  }
  return type;
}

std::optional<DType> recognise_float(hid_t type) {
  std::size_t sign = 0, exponent_at = 0, exponent_bits = 0, mantissa_at = 0, mantissa_bits = 0;
  check(H5Tget_fields(type, &sign, &exponent_at, &exponent_bits, &mantissa_at, &mantissa_bits), "read");
  const std::size_t bits = 8 * H5Tget_size(type);
  const bool is_ieee = exponent_bits > 0 && exponent_bits < 16 && sign == bits - 1 && mantissa_at == 0 &&
                       exponent_at == mantissa_bits && exponent_bits + mantissa_bits == sign &&
                       H5Tget_ebias(type) == (std::size_t{1} << (exponent_bits - 1)) - 1;
  constexpr auto layouts = std::to_array<std::tuple<std::size_t, std::size_t, DType>>(
      {{64, 11, DType::float64}, {32, 8, DType::float32}, {16, 5, DType::float16}, {16, 8, DType::bfloat16}});
  for (const auto& [width, exponent, dtype] : layouts) {
    if (is_ieee && bits == width && exponent_bits == exponent) return dtype;
  }
  return std::nullopt;
}

std::optional<NumpyType> as_complex(std::optional<NumpyType> part) {
  if (!part || !is_floating(part->dtype) || part->dtype == DType::bfloat16) return std::nullopt;
  part->dtype = part->dtype == DType::float64   ? DType::complex128
                : part->dtype == DType::float32 ? DType::complex64
                                                : DType::complex32;
  return part;
}

std::vector<Value> read_strings(hid_t attribute, hid_t type, std::uint64_t count) {
  std::vector<Value> strings;
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(count);
    check(H5Aread(attribute, type, static_cast<void*>(pointers.data())), "read");
    for (char* pointer : pointers) {
      strings.emplace_back(pointer ? pointer : "");
      H5free_memory(pointer);
    }
    return strings;
  }
  const std::size_t width = H5Tget_size(type);
  std::string all(checked_multiply(count, width), '\0');
  check(H5Aread(attribute, type, all.data()), "read");
  for (std::size_t at = 0; at < all.size(); at += width) {
    const std::string_view padded = std::string_view(all).substr(at, width);
    // h5py gives fixed-length strings as bytes, whatever they encode.
    strings.emplace_back(String{String::Kind::python2, std::string(padded.substr(0, padded.find('\0')))});
  }
  return strings;
}

void create_attribute(hid_t owner, const std::string& name, hid_t type, const Shape& shape,
                      const void* values) {
  const Handle attribute(H5Acreate2(owner, name.c_str(), type, make_space(shape), H5P_DEFAULT, H5P_DEFAULT),
                         "write");
  if (element_count(shape) > 0) check(H5Awrite(attribute, type, values), "write");
}

void write_strings(hid_t owner, const std::string& name, std::span<const Value> strings, const Shape& shape) {
  const Handle type = copy_of(H5T_C_S1);
  std::size_t width = 1;
  std::vector<const char*> pointers;
  for (const Value& string : strings) {
    pointers.push_back(string.string()->data.c_str());
    width = std::max(width, string.string()->data.size());
  }
  if (strings.front().string()->kind == String::Kind::text) {
    check(H5Tset_size(type, H5T_VARIABLE));
    check(H5Tset_cset(type, H5T_CSET_UTF8));
    return create_attribute(owner, name, type, shape, static_cast<const void*>(pointers.data()));
  }
  check(H5Tset_size(type, width));
  check(H5Tset_strpad(type, H5T_STR_NULLPAD));
  std::string all;
  for (const Value& string : strings)
    all.append(string.string()->data).append(width - string.string()->data.size(), '\0');
  create_attribute(owner, name, type, shape, all.data());
}

}  // namespace

Handle make_type(DType dtype) {
  using enum DType;
  switch (dtype) {
    case float64: return copy_of(H5T_IEEE_F64LE);
    case float32: return copy_of(H5T_IEEE_F32LE);
    case float16: return short_float(5);
    case bfloat16: return short_float(8);
    case complex128: return complex_of(float64);
    case complex64: return complex_of(float32);
    case complex32: return complex_of(float16);
    case boolean: return boolean_type();
    case int64: return copy_of(H5T_STD_I64LE);
    case int32:
    case qint32: return copy_of(H5T_STD_I32LE);
    case int16: return copy_of(H5T_STD_I16LE);
    case int8:
    case qint8: return copy_of(H5T_STD_I8LE);
    case uint64: return copy_of(H5T_STD_U64LE);
    case uint32: return copy_of(H5T_STD_U32LE);
    default: return copy_of(size_of(dtype) == 2 ? H5T_STD_U16LE : H5T_STD_U8LE);
  }
}

std::optional<NumpyType> recognise(hid_t type) {
  const std::size_t size = H5Tget_size(type);
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_FLOAT) {
    const std::optional<DType> dtype = recognise_float(type);
    return dtype && H5Tget_order(type) <= H5T_ORDER_BE
               ? std::optional(NumpyType{*dtype, H5Tget_order(type) == H5T_ORDER_BE})
               : std::nullopt;
  }
  if (kind == H5T_INTEGER && H5Tget_precision(type) == 8 * size) {
    const std::string description = std::string(H5Tget_order(type) == H5T_ORDER_BE ? ">" : "<") +
                                    (H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i');
    return numpy_type(std::string_view(description + std::to_string(size)));
  }
  if (kind == H5T_ENUM) {
    return H5Tequal(type, boolean_type()) > 0 ? NumpyType{DType::boolean}
                                              : recognise(Handle(H5Tget_super(type), "read"));
  }
#if H5_VERSION_GE(2, 0, 0)
  if (kind == H5T_COMPLEX) return as_complex(recognise(Handle(H5Tget_super(type), "read")));
#endif
  if (kind != H5T_COMPOUND || H5Tget_nmembers(type) != 2) return std::nullopt;
  const Handle real(H5Tget_member_type(type, 0), "read");
  const bool is_pair = H5Tget_member_index(type, "r") == 0 && H5Tget_member_index(type, "i") == 1 &&
                       H5Tget_member_offset(type, 0) == 0 && 2 * H5Tget_size(real) == size &&
                       H5Tequal(real, Handle(H5Tget_member_type(type, 1), "read")) > 0;
  return is_pair ? as_complex(recognise(real)) : std::nullopt;
}

std::optional<Value> read_attribute(hid_t attribute) {
  const Handle type(H5Aget_type(attribute), "read");
  const Shape shape = shape_of(Handle(H5Aget_space(attribute), "read"));
  const std::uint64_t count = element_count(shape);
  if (shape.size() > 1 || count > H5Aget_storage_size(attribute)) return std::nullopt;
  if (count == 0) return make_list();

  std::vector<Value> items;
  if (H5Tget_class(type) == H5T_STRING) {
    items = read_strings(attribute, type, count);
  } else if (const std::optional<NumpyType> number = recognise(type); number && can_decode(number->dtype)) {
    std::string bytes(checked_multiply(count, size_of(number->dtype)), '\0');
    check(H5Aread(attribute, type, bytes.data()), "read");
    if (number->dtype == DType::uint8 && !shape.empty()) return String{String::Kind::bytes, std::move(bytes)};
    const Tensor values = numpy_tensor(*number, shape, false, make_storage(std::move(bytes)));
    for (std::uint64_t index = 0; index < count; ++index) items.push_back(value_at(values, index));
  } else {
    return std::nullopt;
  }
  return shape.empty() ? items.front() : make_list(std::move(items));
}

bool write_attribute(hid_t owner, const std::string& name, const Value& value) {
  if (name.empty()) return false;
  if (const String* bytes = value.string(); bytes && bytes->kind == String::Kind::bytes) {
    create_attribute(owner, name, H5T_STD_U8LE, {std::ssize(bytes->data)}, bytes->data.data());
    return true;
  }
  const std::span<const Value> items = value.sequence() ? value.sequence()->items : std::span(&value, 1);
  const Shape shape = value.sequence() ? Shape{std::ssize(items)} : Shape();
  const auto all_are = [&](auto kind) {
    return std::ranges::all_of(items, [&](const Value& item) { return (item.*kind)().has_value(); });
  };
  std::string bytes;
  DType dtype = DType::float64;
  if (!items.empty() && all_are(&Value::text)) {
    write_strings(owner, name, items, shape);
    return true;
  }
  if (!items.empty() && all_are(&Value::boolean)) {
    dtype = DType::boolean;
    for (const Value& item : items) append(bytes, *item.boolean());
  } else if (!items.empty() && all_are(&Value::integer)) {
    dtype = DType::int64;
    for (const Value& item : items) append(bytes, *item.integer());
  } else if (all_are(&Value::number)) {
    for (const Value& item : items) append(bytes, *item.number());
  } else {
    return false;
  }
  create_attribute(owner, name, make_type(dtype), shape, bytes.data());
  return true;
}

}  // namespace ckpt::hdf5
