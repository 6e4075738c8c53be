// Keras 3 keeps its weights in HDF5: in one file or in shards, which a zip or a folder may hold beside its
// config.

#include <fmt/format.h>

#include <set>
#include <unordered_map>

#include "archive/archive.h"
#include "ckpt/warning.h"
#include "container/json_values.h"
#include "container/parts.h"
#include "hdf5/hdf5_files.h"
#include "io/zip_reader.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

Checkpoint read_weights_file(const Candidate& file, const ReadOptions& options) {
  if (!is_hdf5(file))
    throw Error(file.path, "it is no HDF5 file, which Keras's weights are", Hint{"copy it again"});
  return blaming(file.path, [&] { return read_hdf5(file, options); });
}

/// One layer's variables may go on in the next shard.
void merge_groups(Dict& whole, const Dict& part, const std::string& parent, std::size_t depth = 0) {
  check_nesting(depth);
  std::unordered_map<std::string, Value> known;
  for (const auto& [key, value] : whole.entries) known.emplace(key_name(key), value);
  for (const auto& [key, value] : part.entries) {
    const std::string path = join_path(parent, key_name(key));
    const auto twin = known.find(key_name(key));
    if (twin == known.end()) {
      whole.entries.emplace_back(key, value);
    } else if (twin->second.dict() && value.dict()) {
      merge_groups(*twin->second.dict(), *value.dict(), path, depth + 1);
    } else if (!path.starts_with('@')) {
      throw Error(path + " is in two shards", Hint{"they are not of one save, so copy them all again"});
    }
  }
}

Checkpoint read_keras_model(const InputFolderPtr& folder, const ReadOptions& options) {
  if (folder->has("model.weights.npz"))
    throw Error("Keras saved its weights as pickles inside an npz",
                Hint{"save it again with weights_format=\"h5\""});
  const bool is_sharded = folder->has("model.weights.json");
  if (!is_sharded && !folder->has("model.weights.h5"))
    throw Error("it is a zip archive with no model.weights.h5, so no Keras model",
                Hint{"unzip it and open what is inside"});
  Checkpoint model = is_sharded ? read_keras_index(candidate_in(folder, "model.weights.json"), options)
                                : read_weights_file(candidate_in(folder, "model.weights.h5"), options);
  Source& source = model.source;
  if (!source.metadata.dict()) source.metadata = Dict();
  for (const std::string name : {"metadata", "config"}) {
    if (!folder->has(name + ".json")) continue;
    const InputFilePtr file = folder->open(name + ".json");
    add_part(model, *file);
    source.metadata.dict()->set("keras_" + name, blaming(file->path(), [&] { return read_json(*file); }));
  }
  const std::set<std::filesystem::path> read(source.files.begin(), source.files.end());
  std::vector<std::string> others = folder->list();
  std::erase_if(others, [&](const std::string& name) {
    return name.starts_with('.') || read.contains(folder->path() / name) ||
           (folder->kind_of(name) == InputFolder::Kind::folder && folder->subfolder(name)->list().empty());
  });
  if (!others.empty())
    source.warnings.push_back(coded("unread", "not read or copied: " + list_some(others, 6)));
  source.path = folder->path();
  source.format = "keras";
  return model;
}

}  // namespace

bool is_keras_index(const Candidate& candidate) {
  return candidate.head.starts_with('{') && contains(candidate.head, "\"weight_map\"") &&
         contains(candidate.head, ".weights.h5\"");
}

Checkpoint read_keras_index(const Candidate& candidate, const ReadOptions& options) {
  if (!candidate.file) throw Error(candidate.path, "it is a folder where an index of shards should be");
  const Value weight_map = read_json(*candidate.file)["weight_map"];
  std::set<std::string> shards;
  for_each_member(weight_map, [&](const std::string&, const Value& homes) {
    for (const Value& home : homes.sequence() ? homes.sequence()->items : std::vector{homes})
      shards.insert(part_name(home.text().value_or("")));
  });

  Checkpoint whole = checkpoint_of_parts(candidate.path, "keras");
  add_part(whole, *candidate.file);
  whole.root = Dict();
  whole.source.metadata = Dict();
  for (const std::string& name : shards) {
    const Checkpoint shard = read_weights_file(candidate_in(candidate.folder, name), options);
    if (!shard.root.dict() || !shard.source.metadata.dict())
      throw Error(shard.source.path, "Keras did not write it");
    add_part(whole, shard);
    merge_groups(*whole.root.dict(), *shard.root.dict(), "");
    merge_groups(*whole.source.metadata.dict(), *shard.source.metadata.dict(), "@");
  }
  std::unordered_map<const void*, std::unordered_map<std::string, Value>>
      members;  // to look groups up quickly
  for_each_member(weight_map, [&](const std::string& path, const Value&) {
    Value group = whole.root;
    for (const std::string_view key : split(path, "/")) {
      if (key.empty()) continue;
      auto& by_name = members[group.identity()];
      if (by_name.empty())
        for_each_member(group, [&](const std::string& name, const Value& member) { by_name[name] = member; });
      group = by_name[std::string(key)];
    }
    if (group.is_none())
      throw Error("it lists " + path + ", which its shards lack",
                  Hint{"they are not of one save, so copy them all again"});
  });
  return whole;
}

bool is_keras_folder(const Candidate& candidate) {
  return candidate.is_folder_with("metadata.json") &&
         (candidate.is_folder_with("model.weights.h5") || candidate.is_folder_with("model.weights.json") ||
          candidate.is_folder_with("model.weights.npz"));
}

Checkpoint read_keras_folder(const Candidate& candidate, const ReadOptions& options) {
  return read_keras_model(candidate.folder, options);
}

bool is_keras_archive(const Candidate& candidate) {
  if (!is_one_of(first_zip_name(candidate.head), {"metadata.json", "config.json", "model.weights.h5"}))
    return false;
  // A zip of any other model's folder may start alike.
  const std::optional<std::vector<ZipEntry>> entries = read_zip_directory(candidate.file);
  return !entries || std::ranges::any_of(*entries, [](const ZipEntry& entry) {
    return entry.name.starts_with("model.weights.");
  });
}

Checkpoint read_keras_archive(const Candidate& candidate, const ReadOptions& options) {
  Checkpoint model =
      read_keras_model(members_of_zip(candidate.file, options).as_folder(candidate.path), options);
  model.source.files = {candidate.path};
  model.source.bytes = candidate.file->size();
  return model;
}

}  // namespace ckpt
