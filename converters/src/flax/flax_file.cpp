#include "flax/flax_file.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "io/cursor.h"
#include "kernels/numbers.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/limits.h"

namespace ckpt {
namespace {

/// msgpack's first bytes. Those of a run differ in the width of the number that follows, which doubles.
enum Tag : std::uint8_t {
  fixmap = 0x80,
  fixarray = 0x90,
  fixstr = 0xa0,
  nil = 0xc0,
  no = 0xc2,
  yes,
  bin8,
  ext8 = 0xc7,
  float32 = 0xca,
  float64,
  uint8,
  int8 = 0xd0,
  fixext1 = 0xd4,
  str8 = 0xd9,
  array16 = 0xdc,
  map16 = 0xde,
  negative_fixint = 0xe0,
};

enum class Extension : std::uint8_t { array = 1, complex, scalar };

Tensor exact_tensor(DType dtype, const Value& lengths, const StoragePtr& bytes) {
  Shape shape;
  for_each_member(lengths, [&](const std::string&, const Value& length) {
    shape.push_back(length.integer().value_or(-1));
  });
  Tensor tensor = make_tensor(dtype, std::move(shape), bytes);
  if (!lengths.fields() && !lengths.sequence()) throw Error("an array's shape is " + repr(lengths, 60));
  if (tensor.byte_count() != bytes->size())
    throw Error("an array has more bytes than its shape needs; the file is damaged");
  return tensor;
}

/// An array of more than 1 GiB is a map of its shape and its flat chunks.
Tensor joined_chunks(const Value& map) {
  std::vector<StoragePtr> parts;
  std::optional<DType> dtype;
  for_each_member(map["chunks"], [&](const std::string& key, const Value& chunk) {
    const Tensor* part = chunk.tensor();
    if (!part || part->dtype != dtype.value_or(part->dtype) || key != std::to_string(parts.size()))
      throw Error("the chunks of an array do not fit together; the file is damaged");
    dtype = part->dtype;
    parts.push_back(part->storage);
  });
  if (!dtype) throw Error("an array has no chunks; the file is damaged");
  return exact_tensor(*dtype, map["shape"], concatenate(std::move(parts)));
}

class MsgpackReader {
 public:
  explicit MsgpackReader(const StoragePtr& file) : cursor_(file) {}

  Value read_all() {
    Value root = read(0);
    if (cursor_.remaining() > 0)
      throw Error(format_count(cursor_.remaining(), "byte") +
                  " follow its msgpack value, so flax refuses it");
    return root;
  }

 private:
  Value read(std::size_t depth) {
    check_nesting(depth);
    if (++values_ > max_pickle_values) throw Error("it holds more values than the limit of 20 million");
    const auto tag = cursor_.read<std::uint8_t>();
    if (tag < fixmap) return tag;
    if (tag < fixarray) return map(tag - fixmap, depth);
    if (tag < fixstr) return list(tag - fixarray, depth);
    if (tag < nil) return string(String::Kind::text, tag - fixstr);
    if (tag == nil) return {};
    if (tag < no)
      throw Error(
          fmt::format("byte {} starts no msgpack value; the file is damaged", cursor_.position() - 1));
    if (tag < bin8) return tag == yes;
    if (tag < ext8) return string(String::Kind::bytes, number(1 << (tag - bin8)));
    if (tag < float32) return extension(number(1 << (tag - ext8)), depth);
    if (tag == float32) return double{std::bit_cast<float>(byte_swap(cursor_.read<std::uint32_t>()))};
    if (tag == float64) return std::bit_cast<double>(number(8));
    if (tag < int8) return unsigned_integer(number(1 << (tag - uint8)));
    if (tag < fixext1) return signed_integer(1 << (tag - int8));
    if (tag < str8) return extension(1 << (tag - fixext1), depth);
    if (tag < array16) return string(String::Kind::text, number(1 << (tag - str8)));
    if (tag < map16) return list(number(2 << (tag - array16)), depth);
    if (tag < negative_fixint) return map(number(2 << (tag - map16)), depth);
    return static_cast<std::int8_t>(tag);
  }

  /// Big-endian.
  std::uint64_t number(int width) {
    std::uint64_t value = 0;
    while (width-- > 0) value = value << 8 | cursor_.read<std::uint8_t>();
    return value;
  }

  static Value unsigned_integer(std::uint64_t value) {
    if (value <= max_size) return value;
    std::string bytes;
    append(bytes, value);
    return String{String::Kind::big_integer, bytes + '\0'};
  }

  Value signed_integer(int width) {
    const int spare_bits = 64 - 8 * width;
    return static_cast<std::int64_t>(number(width) << spare_bits) >> spare_bits;
  }

  Value string(String::Kind kind, std::uint64_t size) {
    if (size <= cursor_.remaining()) string_bytes_ += size;
    if (string_bytes_ > max_json_bytes) throw Error("its strings together pass the limit of 100 MB");
    return String{kind, cursor_.read_string(size)};
  }

  Value list(std::uint64_t count, std::size_t depth) {
    std::vector<Value> items;
    while (count-- > 0) items.push_back(read(depth + 1));
    return make_list(std::move(items));
  }

  Value map(std::uint64_t count, std::size_t depth) {
    Value map = Dict();
    while (count-- > 0) {
      Value key = read(depth + 1);
      if (key.identity() && !key.string()) throw Error("a map has the key " + repr(key, 60));
      map.dict()->entries.emplace_back(std::move(key), read(depth + 1));
    }
    return map.dict()->find("__msgpack_chunked_array__") ? joined_chunks(map) : map;
  }

  Value extension(std::uint64_t size, std::size_t depth) {
    const auto type = cursor_.read<Extension>();
    const std::uint64_t end = cursor_.position() + size;
    Value value;
    if (type == Extension::complex) {
      const Value parts = read(depth + 1);
      value = Object{.type = Global{"builtins", "complex"}, .arguments = {parts["0"], parts["1"]}};
    } else if (type == Extension::array || type == Extension::scalar) {
      const Tensor tensor = array(depth);
      const bool is_number = type == Extension::scalar && tensor.shape.empty() && can_decode(tensor.dtype);
      value = is_number ? value_at(tensor, 0) : tensor;
    } else {
      throw Error(fmt::format("it has msgpack's extension type {}, which flax does not write",
                              static_cast<int>(type)));
    }
    if (cursor_.position() != end)
      throw Error("an array has another size than it declares; the file is damaged");
    return value;
  }

  /// (shape, the dtype's name, bytes)
  Tensor array(std::size_t depth) {
    const Error damaged("an array is no shape, dtype and bytes; the file is damaged");
    if (cursor_.read<std::uint8_t>() != fixarray + 3) throw Error(damaged);
    const Value shape = read(depth + 1);
    const Value name = read(depth + 1);
    const std::optional<DType> dtype = dtype_named(name.text().value_or(""));
    if (!dtype || is_quantized(*dtype))
      throw Error("an array has the type " + repr(name, 60) + ", which ckpt does not read");
    const auto tag = cursor_.read<std::uint8_t>();
    if (tag < bin8 || tag >= ext8) throw Error(damaged);
    return exact_tensor(*dtype, shape, cursor_.take(number(1 << (tag - bin8))));
  }

  Cursor cursor_;
  std::uint64_t values_ = 0;
  std::uint64_t string_bytes_ = 0;
};

}  // namespace

bool is_flax(const Candidate& candidate) {
  const auto at = [&](std::size_t index) -> std::uint8_t {
    return index < candidate.head.size() ? candidate.head[index] : 0;
  };
  const auto is_key = [&](std::size_t index) {
    return (at(index) > fixstr && at(index) < nil) || at(index) == str8;
  };
  // A map with names for keys, or a lone array.
  if (at(0) > fixmap && at(0) < fixarray) return is_key(1);
  if (at(0) == map16 || at(0) == map16 + 1) return is_key(1 + (2 << (at(0) - map16)));
  if (at(0) < ext8 || at(0) >= float32) return false;
  const std::size_t type = 1 + (1 << (at(0) - ext8));
  return Extension{at(type)} == Extension::array && at(type + 1) == fixarray + 3;
}

Checkpoint read_flax(const Candidate& candidate, const ReadOptions&) {
  Checkpoint checkpoint = checkpoint_from(*candidate.file, "flax");
  checkpoint.root = MsgpackReader(candidate.file).read_all();
  if (!holds_tensors(checkpoint.root)) throw Error("it is msgpack, but holds none of flax's arrays");
  return checkpoint;
}

}  // namespace ckpt
