#include "hdf5/structure.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "container/json_values.h"
#include "hdf5/hdf5_files.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/paths.h"
#include "model/storages.h"
#include "rewrite/compact.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/dialect.h"
#include "torch/speller.h"

namespace ckpt::hdf5 {
namespace {

/// The keys of a path, made into names that HDF5 takes.
std::vector<std::string> link_names(const std::string& path) {
  std::vector<std::string> names = path.empty() ? std::vector<std::string>{"tensor"} : split_path(path);
  for (std::string& name : names) {
    name = valid_utf8(replace_all(replace_all(name, "/", "~1"), std::string_view("\0", 1), "\\x00"));
    if (name.empty() || name == ".") name.insert(0, "~");
  }
  return names;
}

/// The order of dimensions in which the view is exactly its storage, if there is one.
std::optional<Shape> storage_order(const Tensor& tensor) {
  Shape axes(tensor.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!tensor.is_contiguous())
    std::ranges::stable_sort(axes, std::greater(), [&](std::int64_t axis) { return tensor.strides[axis]; });
  const bool is_whole =
      permuted(tensor, axes).is_contiguous() && tensor.byte_count() == tensor.storage->size();
  return is_whole ? std::optional(axes) : std::nullopt;
}

class Planner {
 public:
  Plan run(const Checkpoint& checkpoint) && {
    std::vector<Tensor*> tensors;
    for (TensorRecord* record : all_records(checkpoint.root)) tensors.push_back(&record->tensor);
    for_each_region(tensors, [&](const Region& region) { isolate(region, tensors); });

    // Keras looks for the groups of layers that have no weights, too.
    if (is_one_of(checkpoint.source.format, {"hdf5", "keras"})) add_groups(checkpoint.root, {});
    for_each_tensor(checkpoint.root,
                    [&](const std::string& path, const Value& value, std::span<const Value>) {
                      add_dataset(link_names(path), *value.tensor());
                    });

    TorchPickle pickle = pickle_for_torch(make_tuple({checkpoint.root, checkpoint.source.metadata}));
    std::vector<Value> storages;
    for (const StoragePtr& storage : pickle.storages) {
      // Overlapping views cannot return from their separate datasets, so their storage gets one as well.
      for (std::string group = "ckpt_storages"; !sources_.contains(storage.get()); group += '_') {
        add_dataset({group, std::to_string(storages.size())},
                    make_tensor(DType::uint8, {static_cast<std::int64_t>(storage->size())}, storage));
      }
      storages.push_back(sources_.at(storage.get()));
    }
    plan_.structure = read_all(*pickle.bytes);
    plan_.storages = to_json(Dict{{"version", structure_version},
                                  {"datasets", names_},
                                  {"storages", make_list(std::move(storages))}},
                             JsonStyle::compact);
    return std::move(plan_);
  }

 private:
  /// False if a dataset is in the way.
  bool add_group(const std::string& path) {
    const auto [kind, is_new] = is_group_.try_emplace(path, true);
    if (is_new) {
      // Every level of a deep name repeats the levels above it.
      constexpr std::uint64_t most_bytes = 100'000'000;
      group_bytes_ += path.size();
      if (group_bytes_ > most_bytes)
        throw Error("the paths of its HDF5 groups would pass the limit of 100 MB");
      plan_.groups.push_back(path);
    }
    return kind->second;
  }

  void add_groups(const Value& parent, const std::string& parent_path) {
    if (!parent.dict() || !seen_.insert(parent.identity()).second) return;
    check_nesting(std::ranges::count(parent_path, '/'));
    for_each_member(parent, [&](const std::string& key, const Value& child) {
      const std::string path =
          (parent_path.empty() ? "" : parent_path + '/') + link_names(join_path("", key)).front();
      if (child.dict() && add_group(path)) add_groups(child, path);
    });
  }

  /// Does nothing where the name is taken, as that of a quantized tensor is for its scales.
  void add_dataset(const std::vector<std::string>& names, const Tensor& tensor) {
    std::string path;
    for (const std::string& name : names) {
      if (!path.empty() && !add_group(path)) return;
      path += path.empty() ? name : '/' + name;
    }
    if (!is_group_.try_emplace(path, false).second) return;
    check_expansion(tensor);
    ++names_;
    if (const auto known = positions_.find(view_key(tensor)); known != positions_.end()) {
      plan_.datasets[known->second].paths.push_back(path);
      return;
    }
    positions_.emplace(view_key(tensor), plan_.datasets.size());
    plan_.datasets.push_back({{path}, tensor});
    if (const std::optional<Shape> axes = storage_order(tensor)) {
      std::vector<Value> source = {path};
      source.insert(source.end(), axes->begin(), axes->end());
      sources_.try_emplace(tensor.storage.get(), make_list(std::move(source)));
    }
  }

  using OwnedViewKey = std::tuple<StoragePtr, std::int64_t, DType, Shape, Shape, bool, bool>;

  Plan plan_;
  std::unordered_map<std::string, bool> is_group_;
  std::unordered_set<const void*> seen_;
  std::map<OwnedViewKey, std::size_t, std::less<>> positions_;
  std::unordered_map<const Storage*, Value> sources_;
  std::int64_t names_ = 0;
  std::uint64_t group_bytes_ = 0;
};

/// The bytes of a storage, from its entry `[dataset, axes...]`. Null if that no longer fits the file.
StoragePtr find_storage(const Value& source, const std::unordered_map<std::string, Tensor>& datasets) {
  const auto found = datasets.find(std::string(source["0"].text().value_or("")));
  if (found == datasets.end() || source.sequence()->items.size() != 1 + found->second.shape.size())
    return nullptr;
  const Tensor& dataset = found->second;
  const Shape axes =
      shape_from(make_list({source.sequence()->items.begin() + 1, source.sequence()->items.end()}));
  Shape in_order(axes.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (!std::ranges::is_permutation(axes, in_order)) return nullptr;
  return stored_as(values_of(permuted(dataset, axes)), dataset.storage->stored_size());
}

}  // namespace

Plan plan_file(const Checkpoint& checkpoint) { return Planner().run(checkpoint); }

void restore_structure(Checkpoint& checkpoint) {
  const Value metadata = checkpoint.source.metadata;
  const Value structure = metadata[structure_attribute];
  const Value index_text = metadata[storages_attribute];
  if (!structure.string() || !index_text.string()) return;
  metadata.dict()->erase(structure_attribute);
  metadata.dict()->erase(storages_attribute);
  const Value index = parse_json(index_text.string()->data);
  if (index["version"].integer() != structure_version)
    throw Error("a newer ckpt wrote it; open it with that version");

  std::unordered_map<std::string, Tensor> datasets;
  for_each_tensor(checkpoint.root, [&](const std::string& path, const Value& value, std::span<const Value>) {
    datasets.emplace(join(split_path(path), "/"), *value.tensor());
  });
  TorchDialect dialect;
  Cursor cursor(make_storage(structure.string()->data));
  const Value restored = unpickle(cursor, dialect, checkpoint);
  bool fits = index["datasets"].integer() == std::ssize(datasets);
  for (const auto& [key, storage] : dialect.storages()) {
    const StoragePtr bytes = find_storage(index["storages"][key], datasets);
    fits = fits && bytes && bytes->size() == storage->size();
    storage->supply(bytes);
  }
  if (!fits) {
    checkpoint.source.warnings.push_back(coded(
        "unread",
        "its datasets have changed since ckpt wrote it, so it is read as plain HDF5, without its settings"));
    return;
  }
  checkpoint.root = restored["0"];
  checkpoint.source.metadata = restored["1"];
}

}  // namespace ckpt::hdf5
