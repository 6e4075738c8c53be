#include "onnx/tensor_proto.h"

#include <fmt/format.h>

#include <array>

#include "ckpt/text.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::onnx {
namespace {

/// As onnx.proto numbers the fields of TensorProto.
enum class TensorField : std::uint64_t {
  dims = 1,
  data_type,
  segment,
  float_data,
  int32_data,
  int64_data = 7,
  name,
  raw_data,
  double_data,
  uint64_data,
  external_data = 13,
  data_location,
};

struct DataType {
  std::uint64_t code;
  DType dtype;
  /// Where its values are, unless they are raw.
  TensorField field = TensorField::int32_data;
  /// Of a type that packs several values into a byte.
  std::string_view encoding;
  std::uint64_t per_byte = 1;
};

constexpr auto data_types = std::to_array<DataType>({
    {1, DType::float32, TensorField::float_data},
    {2, DType::uint8},
    {3, DType::int8},
    {4, DType::uint16},
    {5, DType::int16},
    {6, DType::int32},
    {7, DType::int64, TensorField::int64_data},
    {9, DType::boolean},
    {10, DType::float16},
    {11, DType::float64, TensorField::double_data},
    {12, DType::uint32, TensorField::uint64_data},
    {13, DType::uint64, TensorField::uint64_data},
    {14, DType::complex64, TensorField::float_data},
    {15, DType::complex128, TensorField::double_data},
    {16, DType::bfloat16},
    {17, DType::float8_e4m3fn},
    {18, DType::float8_e4m3fnuz},
    {19, DType::float8_e5m2},
    {20, DType::float8_e5m2fnuz},
    {21, DType::uint8, TensorField::int32_data, "uint4", 2},
    {22, DType::uint8, TensorField::int32_data, "int4", 2},
    {23, DType::uint8, TensorField::int32_data, "fp4", 2},
    {24, DType::float8_e8m0fnu},
    {25, DType::uint8, TensorField::int32_data, "uint2", 4},
    {26, DType::uint8, TensorField::int32_data, "int2", 4},
});

/// A repeated field may come packed, in several runs, or value by value. Joined, they are one packed run.
class Runs {
 public:
  void add(protobuf::Reader& reader, const protobuf::Field& field) {
    if (field.wire != protobuf::Wire::sized) {
      loose_ += reader.text(field);
      return;
    }
    close_loose();
    parts_.push_back(reader.bytes(field));
  }

  StoragePtr joined() {
    close_loose();
    return concatenate(parts_);
  }

 private:
  void close_loose() {
    if (!loose_.empty()) parts_.push_back(make_storage(std::exchange(loose_, "")));
  }

  std::vector<StoragePtr> parts_;
  std::string loose_;
};

class TensorReader {
 public:
  TensorReader(protobuf::Reader& reader, ExternalData& external) : reader_(reader), external_(external) {}

  TensorProto run(const protobuf::Field& message) {
    reader_.for_each_field(message, [&](const protobuf::Field& field) { take(field); });
    check_dimensions(shape_.size());
    const auto* type = std::ranges::find(data_types, code_, &DataType::code);
    if (type == data_types.end()) return {name_};

    const std::uint64_t count = (element_count(shape_) + type->per_byte - 1) / type->per_byte;
    const StoragePtr bytes = values(*type, count);
    if (bytes->size() != checked_multiply(count, size_of(type->dtype))) refuse_size();
    if (type->encoding.empty()) return {name_, TensorRecord{make_tensor(type->dtype, shape_, bytes)}};
    return {name_, TensorRecord{.tensor = make_tensor(type->dtype, {static_cast<std::int64_t>(count)}, bytes),
                                .encoding = std::string(type->encoding),
                                .encoded_shape = shape_}};
  }

 private:
  void take(const protobuf::Field& field) {
    using enum TensorField;
    switch (const TensorField number{field.number}; number) {
      case dims: reader_.append_integers(field, shape_, max_dimensions + 1); break;
      case data_type: code_ = field.value; break;
      case segment: throw Error("a tensor is stored in segments, which no runtime reads");
      case name: name_ = reader_.text(field); break;
      case raw_data: raw_ = reader_.bytes(field); break;
      case external_data: take_place(field); break;
      case data_location: is_external_ = field.value == 1; break;
      case float_data:
      case int32_data:
      case int64_data:
      case double_data:
      case uint64_data: typed_[number].add(reader_, field); break;
      default: break;
    }
  }

  void take_place(const protobuf::Field& entry) {
    const auto [key, value] = reader_.entry(entry);
    place_[key] = value;
  }

  std::uint64_t place_number(const std::string& key, std::uint64_t otherwise) const {
    const auto found = place_.find(key);
    if (found == place_.end()) return otherwise;
    const std::int64_t number = parse_integer(found->second).value_or(-1);
    if (number < 0) throw Error(fmt::format("the {} of {} is no number; the file is damaged", key, name_));
    return number;
  }

  StoragePtr values(const DataType& type, std::uint64_t count) {
    if (is_external_) {
      const std::uint64_t size = checked_multiply(count, size_of(type.dtype));
      if (const std::uint64_t length = place_number("length", 0); length != 0 && length != size)
        refuse_size();
      return external_.range(place_["location"], place_number("offset", 0), size);
    }
    if (raw_) return raw_;
    const StoragePtr packed = typed_[type.field].joined();
    const bool is_fixed = type.field == TensorField::float_data || type.field == TensorField::double_data;
    return is_fixed ? packed : protobuf::unpack_varints(packed, count, size_of(type.dtype));
  }

  [[noreturn]] void refuse_size() const {
    throw Error(fmt::format("the tensor \"{}\" has other bytes than its shape {} needs; the file is damaged",
                            printable(name_), format_shape(shape_)));
  }

  protobuf::Reader& reader_;
  ExternalData& external_;
  std::string name_;
  Shape shape_;
  std::uint64_t code_ = 0;
  StoragePtr raw_;
  std::map<TensorField, Runs> typed_;
  bool is_external_ = false;
  std::map<std::string, std::string> place_;
};

}  // namespace

TensorProto read_tensor(protobuf::Reader& reader, const protobuf::Field& message, ExternalData& external) {
  return TensorReader(reader, external).run(message);
}

}  // namespace ckpt::onnx
