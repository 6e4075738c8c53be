// A file opens here exactly if it opens in the safetensors library.

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "container/json_values.h"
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
  Value key;
  std::uint64_t begin;
  std::uint64_t end;
  Value record;

  std::string name() const { return std::string(*key.text()); }
};

struct Header {
  std::vector<Entry> entries;
  Value metadata;
  std::uint64_t data_bytes = 0;
};

Value make_record(const std::string& name, const Value& description, const StoragePtr& bytes) {
  const std::string_view type = description["dtype"].text().value_or("");
  Shape shape = shape_from(description["shape"]);
  const auto* known =
      std::ranges::find(safetensors_dtypes, type, [](const auto& pair) { return pair.first; });
  const bool is_six_bits = is_one_of(type, {"F6_E2M3", "F6_E3M2"});
  if (known == safetensors_dtypes.end() && !is_six_bits)
    throw Error(fmt::format("{} has the unknown dtype {}", name, repr(description["dtype"], 40)));
  const std::uint64_t bits = is_six_bits ? 6 : type == "F4" ? 4 : 8 * size_of(known->second);
  if (checked_multiply(element_count(shape), bits) != checked_multiply(bytes->size(), 8)) {
    throw Error(fmt::format("{} is {} {}, but has {} bytes; the file is damaged", name, type,
                            format_shape(shape), bytes->size()));
  }
  // PyTorch counts two 4-bit floats as one element, and has no 6-bit ones.
  if (is_six_bits || (type == "F4" && shape.back() % 2 != 0)) {
    return TensorRecord{
        .tensor = make_tensor(DType::uint8, {static_cast<std::int64_t>(bytes->size())}, bytes),
        .encoding = std::string(type),
        .encoded_shape = shape};
  }
  if (type == "F4") shape.back() /= 2;
  return make_tensor(known->second, std::move(shape), bytes);
}

/// The tensors past the end of the file get storages that throw when they are read.
Header read_header(const Candidate& candidate) {
  const InputFilePtr& file = candidate.file;
  const auto header_size = load<std::uint64_t>(candidate.head.data());
  if (header_size > max_json_bytes)
    throw Error("its JSON header is " + format_bytes(header_size) + ", past the limit of 100 MB");
  const std::uint64_t data_start = 8 + header_size;
  if (data_start > file->size())
    throw Truncated("truncated inside its header, so no tensor is intact", Hint{"copy it again"});

  Header header{.data_bytes = file->size() - data_start};
  for_each_json_member(read_bytes(*file, 8, header_size), [&](const Value& key, const Value& description) {
    const std::string name(*key.text());
    if (name == "__metadata__") return static_cast<void>(header.metadata = description);
    check_tensor_names(header.entries.size() + 1);
    const Value offsets = description["data_offsets"];
    const std::int64_t begin = required_integer(offsets["0"]);
    const std::int64_t end = required_integer(offsets["1"]);
    if (!offsets.sequence() || offsets.sequence()->items.size() != 2 || begin < 0 || end < begin)
      throw Error(fmt::format("{} has the offsets {}; the file is damaged", name, repr(offsets, 60)));
    const StoragePtr bytes = std::cmp_less_equal(end, header.data_bytes)
                                 ? slice(file, data_start + begin, end - begin)
                                 : std::make_shared<DeclaredStorage>(DType::uint8, end - begin);
    header.entries.push_back({key, static_cast<std::uint64_t>(begin), static_cast<std::uint64_t>(end),
                              make_record(name, description, bytes)});
  });
  return header;
}

/// As in any JSON, the last of two entries with one name counts. Returns one such name.
std::optional<std::string> drop_repeats(std::vector<Entry>& entries) {
  std::vector<std::pair<std::size_t, std::size_t>> hashes;  // sorted, which is quicker than a table
  hashes.reserve(entries.size());
  for (const Entry& entry : entries)
    hashes.emplace_back(std::hash<std::string_view>()(*entry.key.text()), hashes.size());
  std::ranges::sort(hashes, [&](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::pair(entries[a.second].key.text(), a.second) <
           std::pair(entries[b.second].key.text(), b.second);
  });
  std::optional<std::string> repeated;
  for (std::size_t index = 1; index < hashes.size(); ++index) {
    Entry& earlier = entries[hashes[index - 1].second];
    if (hashes[index - 1].first != hashes[index].first ||
        earlier.key.text() != entries[hashes[index].second].key.text())
      continue;
    repeated = earlier.name();
    earlier.record = {};
  }
  std::erase_if(entries, [](const Entry& entry) { return entry.record.is_none(); });
  return repeated;
}

/// Throws if tensors overlap or are cut off, unless it `salvages`. Returns what else the library refuses it
/// for.
std::optional<std::string> check_header(Header& header, bool salvages) {
  const std::optional<std::string> repeated = drop_repeats(header.entries);
  std::vector<const Entry*> entries;
  entries.reserve(header.entries.size());
  for (const Entry& entry : header.entries) entries.push_back(&entry);
  std::ranges::sort(entries, {}, [](const Entry* entry) { return std::pair(entry->begin, entry->end); });
  std::optional<std::string> flaw;
  std::uint64_t end = 0;
  for (const Entry* entry : entries) {
    if (entry->begin < end) throw Error(entry->name() + " overlaps another tensor; the file is damaged");
    if (entry->begin > end)
      flaw = format_count(entry->begin - end, "byte") + " of no tensor lie before " + entry->name();
    end = entry->end;
  }
  if (end > header.data_bytes && !salvages) {
    const auto whole =
        std::ranges::count_if(entries, [&](const Entry* entry) { return entry->end <= header.data_bytes; });
    throw Truncated(
        fmt::format("truncated: {} of its {} are intact, and {} are missing", format_count(whole),
                    format_count(entries.size(), "tensor"), format_count(end - header.data_bytes, "byte")),
        Hint{"copy it again, or save what is whole with `ckpt recover`"});
  }
  if (end < header.data_bytes)
    flaw = format_count(header.data_bytes - end, "byte") + " follow its last tensor";
  if (flaw && repeated) throw Error(fmt::format("it lists {} twice; the file is damaged", *repeated));
  if (!header.metadata.is_none() && !header.metadata.dict()) flaw = "its metadata is no JSON object";
  for_each_member(header.metadata, [&](const std::string& key, const Value& value) {
    if (!value.text()) flaw = "its metadata entry " + key + " is no string";
  });
  return flaw;
}

/// Moves the aliases from the metadata into the tensors, and returns the rest of it.
Value restore_aliases(const Value& metadata, Dict& tensors) {
  std::unordered_set<std::string> listed;
  const Value list = metadata[alias_list_key];
  if (list.text()) {
    for_each_member(parse_json(std::string(*list.text())), [&](const std::string&, const Value& alias) {
      listed.emplace(alias.text().value_or(""));
    });
  }
  std::unordered_map<std::string_view, Value> by_name;  // filled once it is needed
  Dict rest;
  for_each_member(metadata, [&](const std::string& key, const Value& value) {
    const bool may_be_alias = list.text() ? listed.contains(key) : contains(key, ".");
    if (may_be_alias && by_name.empty()) {
      for (const auto& [name, tensor] : tensors.entries) by_name.emplace(*name.text(), tensor);
    }
    const auto target = by_name.find(value.text().value_or(""));
    if (may_be_alias && target != by_name.end() && !by_name.contains(key)) {
      tensors.entries.emplace_back(key, *target->second.record());
    } else if (key != alias_list_key && !(key == "format" && value.text() == "pt")) {
      rest.entries.emplace_back(key, value);
    }
  });
  return rest;
}

Checkpoint checkpoint_of(const InputFile& file, Header header) {
  Dict tensors;
  tensors.entries.reserve(header.entries.size());
  for (Entry& entry : header.entries)
    tensors.entries.emplace_back(std::move(entry.key), std::move(entry.record));
  Checkpoint checkpoint = checkpoint_from(file, "safetensors");
  checkpoint.source.metadata = restore_aliases(header.metadata, tensors);
  checkpoint.root = make_ordered_dict(std::move(tensors));
  return checkpoint;
}

}  // namespace

bool is_safetensors(const Candidate& candidate) {
  // The header's length, which is far below 2^40, and then its JSON.
  const std::string& head = candidate.head;
  const std::size_t start = head.find_first_not_of(" \t\r\n", 8);
  return start != head.npos && head[start] == '{' && load<std::uint64_t>(head.data()) >> 40 == 0;
}

Checkpoint read_safetensors(const Candidate& candidate, const ReadOptions&) {
  Header header = read_header(candidate);
  if (const auto flaw = check_header(header, false))
    throw Error(*flaw + ", so the safetensors library refuses it",
                Hint{"`ckpt recover` writes a sound copy"});
  return checkpoint_of(*candidate.file, std::move(header));
}

Checkpoint salvage_safetensors(const Candidate& candidate) {
  Header header = read_header(candidate);
  const auto flaw = check_header(header, true);
  Checkpoint checkpoint = checkpoint_of(*candidate.file, std::move(header));
  if (flaw) checkpoint.source.warnings.push_back(coded("damaged_input", "in the input, " + *flaw));
  return checkpoint;
}

}  // namespace ckpt
