#include <fmt/format.h>

#include <utility>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "converters/models.h"
#include "ggml/blocks.h"
#include "gguf/gguf.h"
#include "gguf/model.h"
#include "gguf/types.h"
#include "io/output_tree.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace gguf {
namespace {

constexpr std::uint32_t written_version = 3;
constexpr std::uint64_t alignment = 32;
constexpr std::size_t longest_name = 63;
constexpr std::size_t most_dimensions = 4;

struct NamedRecord {
  std::string name;
  TensorRecord record;
};

void append_string(std::string& out, std::string_view text) {
  append<std::uint64_t>(out, text.size());
  out += text;
}

template <typename Integer>
bool append_integer(std::string& out, const Value& value) {
  if (!value.integer() || !std::in_range<Integer>(*value.integer())) return false;
  append(out, static_cast<Integer>(*value.integer()));
  return true;
}

/// False if the value is not of that type.
bool append_scalar(std::string& out, const Value& value, ValueType type) {
  switch (type) {
    case ValueType::uint8: return append_integer<std::uint8_t>(out, value);
    case ValueType::int8: return append_integer<std::int8_t>(out, value);
    case ValueType::uint16: return append_integer<std::uint16_t>(out, value);
    case ValueType::int16: return append_integer<std::int16_t>(out, value);
    case ValueType::uint32: return append_integer<std::uint32_t>(out, value);
    case ValueType::int32: return append_integer<std::int32_t>(out, value);
    case ValueType::uint64: return append_integer<std::uint64_t>(out, value);
    case ValueType::int64: return append_integer<std::int64_t>(out, value);
    case ValueType::float32:
      append(out, static_cast<float>(value.number().value_or(0)));
      return value.number().has_value();
    case ValueType::float64: append(out, value.number().value_or(0)); return value.number().has_value();
    case ValueType::boolean: append(out, value.boolean().value_or(false)); return value.boolean().has_value();
    case ValueType::string: append_string(out, value.text().value_or("")); return value.text().has_value();
    default: return false;
  }
}

/// llama.cpp reads these as float32, though a user may type a whole number.
bool is_real_key(std::string_view key) {
  return is_one_of(last_part(key, "."),
                   {"factor", "attn_factor", "freq_base", "freq_base_swa", "scale", "temp"}) ||
         key.ends_with("_epsilon") || key.ends_with("_softcapping") || key.ends_with("_scale") ||
         contains(key, ".yarn_");
}

void append_key(std::string& out, const std::string& key, const Value& value, const Value& unusual_type) {
  const auto type = unusual_type.integer()                ? static_cast<ValueType>(*unusual_type.integer())
                    : value.integer() && is_real_key(key) ? ValueType::float32
                                                          : usual_type(value);
  const Sequence* list = value.sequence();
  append_string(out, key);
  if (list) append(out, ValueType::array);
  append(out, type);
  if (list) append<std::uint64_t>(out, list->items.size());
  for (const Value& item : list ? std::span<const Value>(list->items) : std::span(&value, 1)) {
    if (!append_scalar(out, item, type))
      throw Error(fmt::format("GGUF's key {} cannot hold {}", key, repr(item, 80)));
  }
}

std::uint32_t type_id(const NamedRecord& named) {
  const auto& [name, record] = named;
  const auto* plain = std::ranges::find(plain_types, record.tensor.dtype, &PlainType::dtype);
  if (record.encoding.empty() && plain != plain_types.end()) return plain->id;
  if (const ggml::BlockType* block = ggml::block_type_named(record.encoding)) return block->id;
  throw Error(fmt::format("{} is {}, which ckpt cannot write as GGUF", name,
                          record.encoding.empty() ? name_of(record.tensor.dtype) : record.encoding));
}

void append_tensor_header(std::string& out, const NamedRecord& named, std::uint64_t offset) {
  const Shape& shape = shape_of(named.record);
  if (named.name.size() > longest_name || shape.size() > most_dimensions) {
    throw Error(
        fmt::format("GGUF takes names of at most {} bytes and at most {} dimensions, and {} {} has more",
                    longest_name, most_dimensions, named.name, format_shape(shape)));
  }
  append_string(out, named.name);
  append(out, static_cast<std::uint32_t>(shape.size()));
  for (std::size_t axis = shape.size(); axis-- > 0;) append(out, shape[axis]);
  append(out, type_id(named));
  append(out, offset);
}

/// The tensors, with those that llama.cpp computes with only as float32 widened to it.
std::vector<NamedRecord> records_to_write(Rewrite& draft) {
  const Value architecture = draft.checkpoint.source.metadata["general.architecture"];
  const bool is_known = family_of_architecture(architecture.text().value_or("")) != nullptr;
  if (draft.cast && draft.cast->tensors > 0 && architecture.text() && !is_known) {
    throw Error(
        fmt::format("ckpt does not know which tensors of the architecture {} llama.cpp needs as float32",
                    *architecture.text()),
        Hint{"write another format, or use llama-quantize"});
  }
  std::vector<NamedRecord> records;
  std::vector<std::string> widened;
  for_each_member(draft.checkpoint.root, [&](const std::string& name, const Value& value) {
    if (!value.record()) throw Error(name + " is no tensor, and GGUF holds a flat list of them");
    Tensor& tensor = records.emplace_back(NamedRecord{name, *value.record()}).record.tensor;
    check_expansion(tensor);
    if (!is_known || !is_floating(tensor.dtype) || !needs_float32(name, tensor.shape)) return;
    const std::uint64_t before = tensor.byte_count();
    tensor = cast(tensor, DType::float32);
    draft.steps.push_back({"dtype", growth(tensor.byte_count(), before)});
    if (tensor.byte_count() > before) widened.push_back(name);
  });
  if (!widened.empty())
    draft.warnings.push_back(
        coded("widened",
              "llama.cpp needs float32, so these are widened from the dtype that they had or were cast to: " +
                  list_some(widened)));
  return records;
}

/// The draft's keys, less those about how its input was stored.
Dict keys_to_write(const Value& metadata, const std::vector<NamedRecord>& records) {
  Dict keys = metadata.dict() ? *metadata.dict() : Dict();
  std::erase_if(keys.entries, [](const Dict::Entry& entry) {
    const std::string_view key = entry.first.text().value_or("");
    return key == unusual_types_key || key == "general.alignment" || key.starts_with("split.");
  });
  const auto is_plain = [](const NamedRecord& named) { return named.record.encoding.empty(); };
  if (keys.find("general.file_type") && !records.empty() && std::ranges::all_of(records, is_plain)) {
    const auto size = [](const NamedRecord& named) { return named.record.tensor.element_count(); };
    keys.set("general.file_type",
             file_type_of(std::ranges::max_element(records, {}, size)->record.tensor.dtype));
  }
  return keys;
}

PlannedFile plan_file(Rewrite& draft) {
  const Value& metadata = draft.checkpoint.source.metadata;
  const std::vector<NamedRecord> records = records_to_write(draft);
  const Dict keys = keys_to_write(metadata, records);
  std::string header = "GGUF";
  append(header, written_version);
  append<std::uint64_t>(header, records.size());
  append<std::uint64_t>(header, keys.entries.size());
  const Value unusual_types = metadata[unusual_types_key];
  for (const auto& [key, value] : keys.entries) {
    const std::string name(key.text().value_or(""));
    append_key(header, name, value, unusual_types[name]);
  }

  PlannedFile file{.pieces = {nullptr}};
  std::uint64_t offset = 0;
  for (const NamedRecord& named : records) {
    append_tensor_header(header, named, offset);
    const std::uint64_t size = named.record.tensor.byte_count();
    file.pieces.push_back(values_of(named.record.tensor));
    file.pieces.push_back(zeros(-size % alignment));
    offset += size + -size % alignment;
  }
  header.append(-header.size() % alignment, '\0');
  file.pieces.front() = make_storage(std::move(header));
  return file;
}

}  // namespace
}  // namespace gguf

std::uint64_t write_gguf(WriteJob& job) {
  if (!is_gguf_model(job.draft.checkpoint)) job.draft = to_gguf(std::move(job.draft));
  const PlannedFile file = gguf::plan_file(job.draft);
  if (!job.options.dry_run) write_file(file, job.path, job.file_options(), job.progress);
  return file.size();
}

}  // namespace ckpt
