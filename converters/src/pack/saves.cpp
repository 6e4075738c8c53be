#include "pack/saves.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "distributed/distributed.h"
#include "folder/folder.h"
#include "model/views.h"
#include "pack/pack_format.h"
#include "support/strings.h"

namespace ckpt::packs {
namespace {

/// Below this, a tensor's place in the index costs more than knowing its type saves.
constexpr std::uint64_t smallest_segment = 512;
constexpr std::string_view digits = "0123456789";

/// Replaces each number with `replace(the text before it, the number)`.
template <typename Replace>
std::string with_numbers(std::string_view name, const Replace& replace) {
  std::string out;
  for (std::size_t at = name.find_first_of(digits); at != name.npos; at = name.find_first_of(digits)) {
    const std::size_t end = std::min(name.find_first_not_of(digits, at), name.size());
    out += name.substr(0, at);
    out += replace(name.substr(0, at), name.substr(at, end - at));
    name.remove_prefix(end);
  }
  return out += name;
}

std::string pattern_of(std::string_view name) {
  return with_numbers(name, [](std::string_view, std::string_view) { return "#"; });
}

/// The ranks of one save hold the same names and shapes, but other values.
std::string ranks_in(std::string_view name) {
  std::string ranks;
  with_numbers(name, [&](std::string_view before, std::string_view number) {
    if (before.ends_with('_') || before.ends_with('-') || before.ends_with('.')) before.remove_suffix(1);
    for (const std::string_view word : {"rank", "shard", "part", "consolidated", "layer"}) {
      if (before.ends_with(word)) ranks += fmt::format("{},", number);
    }
    return "";
  });
  return ranks;
}

Candidate candidate_for(const Files& files, const Save& save) {
  const std::string folder = save.name.substr(0, save.name.rfind('/') + 1);
  std::map<std::string, StoragePtr> inside;
  for (const std::string& name : save.files) inside.emplace(name.substr(folder.size()), files.bytes.at(name));
  return candidate_in(folder_of_files(folder.empty() ? files.path : files.path / folder, std::move(inside)),
                      save.name.substr(folder.size()));
}

void add_saves_in(const Files& files, Save folder, std::vector<Save>& saves) {
  const Candidate candidate = candidate_for(files, folder);
  const bool is_model = is_model_folder(candidate) || is_distributed_checkpoint(candidate);
  std::map<std::string, int> series;
  for (const std::string& name : folder.files) ++series[pattern_of(name)];
  std::erase_if(folder.files, [&](const std::string& name) {
    const bool is_part = series[pattern_of(name)] == 1 || contains(name, "-of-") || name.ends_with(".distcp");
    if (!is_model || !is_part) saves.push_back({name, {name}});
    return !is_model || !is_part;
  });
  if (!folder.files.empty()) saves.push_back(std::move(folder));
}

Checkpoint open_save(const Files& files, const Save& save) {
  const Candidate candidate = candidate_for(files, save);
  if (is_pack(candidate)) throw Error(candidate.path, "it is a pack itself");
  return open_checkpoint(candidate, {.verify_checksums = false});
}

/// `covered` is sorted and has no overlaps. Adds the parts of `segment` that are in none of them.
void add_uncovered(const Segment& segment, std::span<const Segment> covered, std::vector<Segment>& out) {
  const std::uint64_t end = segment.offset + segment.size;
  auto next = std::ranges::partition_point(
      covered, [&](const Segment& other) { return other.offset + other.size <= segment.offset; });
  for (std::uint64_t at = segment.offset; at < end; ++next) {
    const std::uint64_t stop = next == covered.end() ? end : std::clamp(next->offset, at, end);
    const std::uint64_t size = (stop - at) / width_of(segment.element) * width_of(segment.element);
    if (size >= smallest_segment) out.push_back({segment.file, at, size, segment.element, segment.tensor});
    if (next == covered.end()) return;
    at = next->offset + next->size;
  }
}

/// Of those that start together, keeps the longest.
void sort_and_separate(std::vector<Segment>& segments) {
  std::ranges::stable_sort(segments, [](const Segment& a, const Segment& b) {
    return std::tie(a.offset, b.size) < std::tie(b.offset, a.size);
  });
  std::vector<Segment> kept;
  for (const Segment& segment : segments) {
    if (kept.empty() || segment.offset >= kept.back().offset + kept.back().size) kept.push_back(segment);
  }
  segments = std::move(kept);
}

}  // namespace

std::vector<Save> list_saves(const Files& files) {
  std::map<std::string, std::vector<std::string>> folders;
  for (const auto& [name, bytes] : files.bytes) folders[name.substr(0, name.rfind('/') + 1)].push_back(name);
  std::vector<Save> saves;
  if (files.main.empty()) {
    for (auto& [folder, names] : folders) add_saves_in(files, {folder, std::move(names)}, saves);
  } else {
    Save& save = saves.emplace_back(Save{files.main});
    for (const auto& [name, bytes] : files.bytes) save.files.push_back(name);
  }
  std::map<std::tuple<bool, std::string, std::string>, Save> sorted;
  for (Save& save : saves) {
    const std::string padded = with_numbers(
        save.name, [](std::string_view, std::string_view number) { return fmt::format("{:0>20}", number); });
    const auto key = std::tuple(padded == save.name, padded, save.name);
    sorted.emplace(key, std::move(save));
  }
  saves.clear();
  for (auto& [key, save] : sorted) saves.push_back(std::move(save));
  return saves;
}

OpenSave::OpenSave(const Files& files, const Save& save, bool reads_values, Progress& progress)
    : name_(save.name),
      checkpoint_(open_save(files, save)),
      survey_(checkpoint_, !reads_values, false, progress) {
  for (const std::string& name : save.files) {
    const auto file = files.bytes.find(name);
    names_.emplace(origin_of(*file->second).storage, &file->first);
  }
}

std::optional<Segment> OpenSave::storage_segment(std::size_t tensor) const {
  const Tensor& values = survey_[tensor].tensor();
  const Origin origin = origin_of(*values.storage);
  const auto file = names_.find(origin.storage);
  if (file == names_.end() || origin.offset + values.storage->size() > origin.storage->size())
    return std::nullopt;
  return Segment{file->second, origin.offset, values.storage->size(), coder::element_of(values.dtype),
                 tensor};
}

std::optional<Segment> OpenSave::segment_of(std::size_t tensor) const {
  const Tensor& values = survey_[tensor].tensor();
  std::optional<Segment> segment = storage_segment(tensor);
  const Extent extent = extent_of(values);
  if (!segment || extent.size() != values.byte_count() || extent.size() < smallest_segment)
    return std::nullopt;
  segment->offset += extent.begin;
  segment->size = extent.size();
  return segment;
}

std::map<std::string, std::vector<Segment>> OpenSave::segments() const {
  std::map<std::string, std::vector<Segment>> tensors;
  for (std::size_t tensor = 0; tensor < survey_.size(); ++tensor) {
    if (const auto segment = segment_of(tensor)) tensors[*segment->file].push_back(*segment);
  }
  for (auto& [file, segments] : tensors) sort_and_separate(segments);
  // What views leave of a storage is still of their type.
  std::map<std::string, std::vector<Segment>> all = tensors;
  for (const Ledger::Stored& stored : survey_.ledger.storages) {
    const std::optional<Segment> segment = storage_segment(stored.owner);
    if (segment) add_uncovered(*segment, tensors[*segment->file], all[*segment->file]);
  }
  for (auto& [file, segments] : all) sort_and_separate(segments);
  return all;
}

std::uint64_t OpenSave::series() const {
  const std::vector<NamedTensor>& tensors = survey_.inventory.tensors;
  const bool has_weights = std::ranges::any_of(tensors, &NamedTensor::is_weight);
  const std::hash<std::string> hash;
  std::uint64_t sum = hash(ranks_in(name_));
  for (const NamedTensor& named : tensors) {
    if (named.is_weight() || !has_weights) sum += hash(named.name + format_shape(named.shape()));
  }
  return sum;
}

}  // namespace ckpt::packs
