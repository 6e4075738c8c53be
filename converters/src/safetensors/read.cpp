#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ckpt/text.h"
#include "json_values.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "safetensors/safetensors.h"
#include "support/bytes.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

struct Entry {
  std::string name;
  std::uint64_t begin;
  std::uint64_t end;
  Value description;
};

Value make_record(const Entry& entry, const StoragePtr& bytes) {
  const std::string_view type = entry.description["dtype"].text().value_or("");
  Shape shape = shape_from(entry.description["shape"]);
  const auto* known =
      std::ranges::find(safetensors_dtypes, type, [](const auto& pair) { return pair.first; });
  if (known == safetensors_dtypes.end() && !type.starts_with("F6_")) {
    throw Error(fmt::format("{} has the unknown dtype {}", entry.name, repr(entry.description["dtype"], 40)));
  }
  // PyTorch counts two 4-bit floats as one element, and has no 6-bit ones.
  const bool is_paired = type == "F4" && !shape.empty() && shape.back() % 2 == 0;
  if (known == safetensors_dtypes.end() || (type == "F4" && !is_paired)) {
    element_count(shape);
    return TensorRecord{
        .tensor = make_tensor(DType::uint8, {static_cast<std::int64_t>(bytes->size())}, bytes),
        .encoding = std::string(type),
        .encoded_shape = shape};
  }
  if (is_paired) shape.back() /= 2;
  if (checked_multiply(element_count(shape), size_of(known->second)) != bytes->size()) {
    throw Error(fmt::format("{} is {} {}, but has {} bytes; the file is damaged", entry.name, type,
                            format_shape(shape), bytes->size()));
  }
  return make_tensor(known->second, std::move(shape), bytes);
}

void check_placement(std::vector<const Entry*> entries, std::uint64_t available) {
  std::ranges::sort(entries, {}, [](const Entry* entry) { return std::pair(entry->begin, entry->end); });
  std::uint64_t end = 0;
  for (const Entry* entry : entries) {
    if (entry->begin < end || entry->end < entry->begin)
      throw Error(entry->name + " overlaps another tensor; the file is damaged");
    end = entry->end;
  }
  if (end <= available) return;
  const auto whole =
      std::ranges::count_if(entries, [&](const Entry* entry) { return entry->end <= available; });
  throw Truncated(fmt::format("truncated: {} of its {} are intact, and {} are missing; copy it again",
                              format_count(whole), format_count(entries.size(), "tensor"),
                              format_count(end - available, "byte")));
}

/// Moves the aliases from the metadata into the tensors, and returns the rest of it.
Value restore_aliases(const Value& metadata, Dict& tensors) {
  std::unordered_map<std::string, Value> by_name;
  for (const auto& [name, tensor] : tensors.entries) {
    if (!by_name.emplace(*name.text(), tensor).second)
      throw Error(fmt::format("it lists {} twice; the file is damaged", *name.text()));
  }
  std::unordered_set<std::string> listed;
  const Value list = metadata[alias_list_key];
  if (list.text()) {
    for_each_member(parse_json(std::string(*list.text())), [&](const std::string&, const Value& alias) {
      listed.emplace(alias.text().value_or(""));
    });
  }
  Dict rest;
  for_each_member(metadata, [&](const std::string& key, const Value& value) {
    const auto target = by_name.find(std::string(value.text().value_or("")));
    const bool may_be_alias = list.text() ? listed.contains(key) : contains(key, ".");
    if (may_be_alias && target != by_name.end() && !by_name.contains(key)) {
      tensors.entries.emplace_back(key, *target->second.record());
    } else if (key != alias_list_key && !(key == "format" && value.text() == "pt")) {
      rest.entries.emplace_back(key, value);
    }
  });
  return rest;
}

}  // namespace

bool is_safetensors(const Candidate& candidate) {
  // The header's length, which is far below 2^40, and then its JSON.
  const std::string& head = candidate.head;
  return head.size() > 8 && head[8] == '{' && load<std::uint64_t>(head.data()) >> 40 == 0;
}

Checkpoint read_safetensors(const Candidate& candidate, const ReadOptions&) {
  const InputFilePtr& file = candidate.file;
  const auto header_size = load<std::uint64_t>(candidate.head.data());
  if (header_size > max_json_bytes)
    throw Error("its JSON header is " + format_bytes(header_size) + ", past the limit of 100 MB");
  const std::uint64_t data_start = 8 + header_size;
  if (data_start > file->size())
    throw Truncated("truncated inside its header, so no tensor is intact; copy it again");
  const Value header = read_json(*slice(file, 8, header_size));

  std::vector<Entry> entries;
  for_each_member(header, [&](const std::string& name, const Value& description) {
    if (name == "__metadata__") return;
    const auto offset = [&](const char* index) {
      return checked_add(required_integer(description["data_offsets"][index]), 0);
    };
    entries.push_back({name, offset("0"), offset("1"), description});
  });
  check_tensor_names(entries.size());
  std::vector<const Entry*> pointers;
  pointers.reserve(entries.size());
  for (const Entry& entry : entries) pointers.push_back(&entry);
  check_placement(std::move(pointers), file->size() - data_start);

  Dict tensors;
  for (const Entry& entry : entries) {
    tensors.entries.emplace_back(
        entry.name, make_record(entry, slice(file, data_start + entry.begin, entry.end - entry.begin)));
  }
  Checkpoint checkpoint = checkpoint_from(*file, "safetensors");
  checkpoint.source.metadata = restore_aliases(header["__metadata__"], tensors);
  checkpoint.root = make_ordered_dict(std::move(tensors));
  return checkpoint;
}

}  // namespace ckpt
