#include "gguf/gguf.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "container/parts.h"
#include "ggml/blocks.h"
#include "gguf/types.h"
#include "io/cursor.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/big_integer.h"
#include "support/bytes.h"
#include "support/limits.h"

namespace ckpt {
namespace {

using gguf::plain_types;
using gguf::ValueType;

struct TensorHeader {
  std::string name;
  Shape shape;
  std::uint32_t type = 0;
  std::uint64_t offset = 0;
};

class Parser {
 public:
  explicit Parser(const InputFilePtr& file) : file_(file), cursor_(file, 4) {
    const auto version = cursor_.read<std::uint32_t>();
    big_endian_ = version > 0xFFFF;
    version_ = big_endian_ ? byte_swap(version) : version;
    if (version_ < 1 || version_ > 3)
      throw Error(fmt::format("it is GGUF version {}, and only 1 to 3 are known", version_));
  }

  Checkpoint read() && {
    Checkpoint checkpoint = checkpoint_from(*file_, "gguf");
    const std::uint64_t tensor_count = count();
    check_tensor_names(tensor_count);
    checkpoint.source.metadata = metadata();

    std::vector<TensorHeader> headers;
    while (headers.size() < tensor_count) headers.push_back(tensor_header());
    const std::int64_t alignment = checkpoint.source.metadata["general.alignment"].integer().value_or(32);
    if (alignment <= 0) throw Error("its general.alignment is not positive; the file is damaged");
    checkpoint.root = make_ordered_dict(
        tensors(headers, checked_add(cursor_.position(), alignment - 1) / alignment * alignment));
    return checkpoint;
  }

 private:
  template <typename Number>
  Number number() {
    return big_endian_ ? byte_swap(cursor_.read<Number>()) : cursor_.read<Number>();
  }

  std::uint64_t count() { return version_ == 1 ? number<std::uint32_t>() : number<std::uint64_t>(); }

  std::string string() { return cursor_.read_string(count()); }

  Dict metadata() {
    Dict keys;
    Dict unusual_types;
    for (std::uint64_t left = count(); left > 0; --left) {
      const Value key = string();
      auto type = number<ValueType>();
      const bool is_array = type == ValueType::array;
      if (is_array) type = number<ValueType>();
      const Value& given = keys.entries.emplace_back(key, is_array ? array(type, 0) : value(type, 0)).second;
      if (type != gguf::usual_type(given) && !key.text()->starts_with("split."))
        unusual_types.entries.emplace_back(key, static_cast<std::uint32_t>(type));
    }
    if (!unusual_types.entries.empty()) keys.set(gguf::unusual_types_key, std::move(unusual_types));
    return keys;
  }

  Value value(ValueType type, std::size_t depth) {
    if (++values_ > max_pickle_values)
      throw Error("its metadata holds more values than the limit of 20 million");
    switch (type) {
      case ValueType::uint8: return number<std::uint8_t>();
      case ValueType::int8: return number<std::int8_t>();
      case ValueType::uint16: return number<std::uint16_t>();
      case ValueType::int16: return number<std::int16_t>();
      case ValueType::uint32: return number<std::uint32_t>();
      case ValueType::int32: return number<std::int32_t>();
      case ValueType::float32: return static_cast<double>(number<float>());
      case ValueType::boolean: return number<std::uint8_t>() != 0;
      case ValueType::string: return string();
      case ValueType::array: return array(number<ValueType>(), depth);
      case ValueType::uint64: return integer_from_unsigned(number<std::uint64_t>());
      case ValueType::int64: return number<std::int64_t>();
      case ValueType::float64: return number<double>();
      default:
        throw Error(fmt::format("its metadata has the unknown value type {} before byte {}",
                                static_cast<std::uint32_t>(type), cursor_.position()));
    }
  }

  Value array(ValueType type, std::size_t depth) {
    check_nesting(depth + 2);
    std::vector<Value> items;
    for (std::uint64_t left = count(); left > 0; --left) items.push_back(value(type, depth + 1));
    return make_list(std::move(items));
  }

  TensorHeader tensor_header() {
    TensorHeader header{string()};
    const auto rank = number<std::uint32_t>();
    check_dimensions(rank);
    // GGUF lists the fastest dimension first.
    for (std::uint32_t axis = 0; axis < rank; ++axis)
      header.shape.insert(header.shape.begin(), static_cast<std::int64_t>(count()));
    header.type = number<std::uint32_t>();
    header.offset = number<std::uint64_t>();
    return header;
  }

  Dict tensors(const std::vector<TensorHeader>& headers, std::uint64_t data_start) const {
    std::vector<std::uint64_t> starts;
    starts.reserve(headers.size());
    for (const TensorHeader& header : headers) starts.push_back(checked_add(data_start, header.offset));
    std::ranges::sort(starts);
    Dict result;
    std::set<std::uint64_t> taken;
    for (const TensorHeader& header : headers) {
      const std::uint64_t start = data_start + header.offset;
      const auto next = std::ranges::upper_bound(starts, start);
      const Value record =
          tensor(header, start, next == starts.end() ? std::max(start, file_->size()) : *next);
      if (record.tensor()->storage->size() > 0 && !taken.insert(start).second)
        throw Error(header.name + " starts where another tensor does; the file is damaged");
      result.entries.emplace_back(header.name, record);
    }
    return result;
  }

  /// `limit` is where the next tensor starts. It also gives the size of a type that is newer than the tables.
  Value tensor(const TensorHeader& header, std::uint64_t start, std::uint64_t limit) const {
    const auto* plain = std::ranges::find(plain_types, header.type, &gguf::PlainType::id);
    const ggml::BlockType* block = ggml::block_type_numbered(header.type);
    const std::uint64_t elements = element_count(header.shape);
    const std::uint64_t size = plain != plain_types.end() ? checked_multiply(elements, size_of(plain->dtype))
                               : block ? checked_multiply(elements / block->values, block->bytes)
                                       : limit - start;
    if (size > 0 && checked_add(start, size) > file_->size()) {
      throw Truncated(fmt::format("truncated after {} bytes: what lies before {} is intact; copy it again",
                                  format_count(file_->size()), header.name));
    }
    if (size > limit - start) throw Error(header.name + " overlaps the next tensor; the file is damaged");
    const StoragePtr bytes = size == 0 ? make_storage("") : slice(file_, start, size);
    if (plain != plain_types.end())
      return make_tensor(plain->dtype, header.shape,
                         byte_swapped(bytes, big_endian_ ? size_of(plain->dtype) : 1));
    const std::string name = block ? std::string(block->name) : fmt::format("GGML_TYPE_{}", header.type);
    // Its scales are swapped, so no decoder must take it for the usual type.
    return TensorRecord{.tensor = make_tensor(DType::uint8, {static_cast<std::int64_t>(size)}, bytes),
                        .encoding = big_endian_ ? name + "_BIG_ENDIAN" : name,
                        .encoded_shape = header.shape};
  }

  InputFilePtr file_;
  Cursor cursor_;
  bool big_endian_ = false;
  std::uint32_t version_ = 0;
  std::uint64_t values_ = 0;
};

void add_later_parts(Checkpoint& first, std::int64_t parts, const InputFolder& folder) {
  const std::string name = first.source.path.filename().string();
  const auto suffix = [&](std::int64_t part) { return fmt::format("-{:05}-of-{:05}.gguf", part, parts); };
  if (!name.ends_with(suffix(1))) {
    throw Error(fmt::format("it is part 1 of {}, so its name must end in {} for the others to be found",
                            parts, suffix(1)));
  }
  auto& tensors = first.root.fields()->entries;
  for (std::int64_t number = 2; number <= parts; ++number) {
    const InputFilePtr file = folder.open(name.substr(0, name.size() - suffix(1).size()) + suffix(number));
    const Checkpoint part = blaming(file->path(), [&] {
      if (!file->head(4).starts_with("GGUF")) throw Error("it is no GGUF file; download this part again");
      return Parser(file).read();
    });
    if (part.source.metadata["split.no"].integer() != number - 1)
      throw Error(file->path(), fmt::format("it is not part {} of that model", number));
    add_part(first, part);
    tensors.insert(tensors.end(), part.root.fields()->entries.begin(), part.root.fields()->entries.end());
  }
}

}  // namespace

bool is_gguf(const Candidate& candidate) { return candidate.head.starts_with("GGUF"); }

Checkpoint read_gguf(const Candidate& candidate, const ReadOptions&) {
  Checkpoint checkpoint = Parser(candidate.file).read();
  const std::int64_t parts = checkpoint.source.metadata["split.count"].integer().value_or(1);
  const std::int64_t part = checkpoint.source.metadata["split.no"].integer().value_or(0);
  if (parts > 1 && part == 0) add_later_parts(checkpoint, parts, *candidate.folder);
  if (parts > 1 && part != 0)
    checkpoint.source.warnings.push_back(
        coded("unread", fmt::format("this is one of {} parts; open the first for the whole model", parts)));
  return checkpoint;
}

}  // namespace ckpt
