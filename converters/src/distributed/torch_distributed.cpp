// `.metadata` is a pickle that says where each piece lies. A piece is a small torch.save file inside one of
// the ranks' files: a box of a tensor, or any other value. Or else a rank's boxes follow its other values as
// one safetensors file. Without collectives, each rank writes a `__RANK.metadata` of its own pieces.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "container/json_values.h"
#include "container/parts.h"
#include "distributed/distributed.h"
#include "distributed/tiles.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/paths.h"
#include "safetensors/safetensors.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/containers.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

/// Builds nested dicts and lists again from the paths of their leaves.
class Unflattener {
 public:
  Value root = Dict();

  void place(const std::vector<Value>& keys, const Value& leaf) {
    check_nesting(keys.size());
    Value parent = root;
    std::string path;
    for (std::size_t level = 0; level < keys.size(); ++level) {
      path = join_path(path, key_name(keys[level]));
      const bool is_last = level + 1 == keys.size();
      const auto [node, is_new] = nodes_.try_emplace(path, is_last                     ? leaf
                                                           : keys[level + 1].integer() ? make_list()
                                                                                       : Dict());
      if (is_new) attach(parent, keys[level], node->second);
      if (is_last && !is_new) throw Error("it stores " + path + " twice");
      parent = node->second;
    }
  }

 private:
  void attach(const Value& parent, const Value& key, const Value& child) {
    if (parent.dict()) return static_cast<void>(parent.dict()->entries.emplace_back(key, child));
    const std::int64_t index = key.integer().value_or(-1);
    if (!parent.sequence() || index < 0 ||
        index > static_cast<std::int64_t>(max_pickle_values - list_items_)) {
      throw Error("its paths do not form a tree");
    }
    auto& items = parent.sequence()->items;
    if (index >= std::ssize(items)) {
      list_items_ += index - items.size();
      items.resize(index + 1);
    }
    items[index] = child;
  }

  std::unordered_map<std::string, Value> nodes_;
  std::uint64_t list_items_ = 0;
};

bool is_metadata_of_rank(const std::string& name) { return matches_glob("__[0-9]*.metadata", name); }

std::vector<std::string> metadata_names(const InputFolder& folder) {
  if (folder.has(".metadata")) return {".metadata"};
  const auto listed = std::ranges::count_if(folder.list(), is_metadata_of_rank);
  std::vector<std::string> names;
  const auto has_more = [&] {
    return std::ssize(names) < listed || folder.has(fmt::format("__{}_0.distcp", names.size()));
  };
  while (has_more()) {
    names.push_back(fmt::format("__{}.metadata", names.size()));
    if (!folder.has(names.back()))
      throw Truncated("it lacks " + names.back(), Hint{"copy the files of every rank into one folder"});
  }
  return names;
}

class Assembler {
 public:
  Assembler(const InputFolder& folder, const ReadOptions& options)
      : folder_(folder), options_(options), whole_(checkpoint_of_parts(folder.path(), "dcp")) {}

  Checkpoint run() && {
    for (const std::string& name : metadata_names(folder_)) read_metadata(folder_.open(name));
    Unflattener tree;
    for (const std::string& name : names_) {
      const Sequence* keys = paths_[name].sequence();
      try {
        tree.place(keys && !keys->items.empty() ? keys->items : std::vector<Value>{name},
                   assemble(name, descriptions_[name]));
      } catch (const Error& error) {
        if (error.names_file()) throw;
        throw Error(contains(error.cause(), name) ? error.cause() : name + ": " + error.cause(),
                    Hint{error.hint()});
      }
    }
    whole_.root = tree.root;
    return std::move(whole_);
  }

 private:
  void read_metadata(const InputFilePtr& file) {
    add_part(whole_, *file);
    const Value metadata = blaming(file->path(), [&] {
      TorchDialect dialect;
      Cursor cursor(file);
      return unpickle(cursor, dialect, whole_);
    });
    if (!metadata["state_dict_metadata"].fields() || !metadata["storage_data"].fields()) {
      throw Error(file->path(), "it is not the metadata of a distributed checkpoint");
    }
    for (const auto& [index, place] : metadata["storage_data"].fields()->entries) {
      pieces_[std::string(index["fqn"].text().value_or(""))].emplace_back(index["offset"], place);
    }
    for_each_member(metadata["planner_data"],
                    [&](const std::string& name, const Value& keys) { paths_[name] = keys; });
    for_each_member(metadata["state_dict_metadata"], [&](const std::string& name, const Value& description) {
      const auto [known, is_new] = descriptions_.try_emplace(name, description);
      if (is_new) names_.push_back(name);
      if (!is_new && repr(known->second["size"]) != repr(description["size"]))
        throw Error(file->path(), "it gives " + name + " another shape than the ranks before it",
                    Hint{"the shards are not of one save"});
    });
  }

  Value assemble(const std::string& name, const Value& description) {
    const auto& pieces = pieces_[name];
    if (description["size"].is_none()) {
      if (pieces.empty()) throw Error("the metadata does not say where it lies");
      const Value value = read_piece(pieces.front().second);
      constexpr std::size_t longest = 16 << 20;
      for (const auto& [offsets, place] : std::span(pieces).subspan(1)) {
        if (repr(read_piece(place), longest) != repr(value, longest))
          throw Error("the ranks differ in " + name,
                      Hint{"the shards are of different saves, or each rank has its own"});
      }
      return value;
    }
    const Global* dtype_name = description["properties"].object()
                                   ? description["properties"].object()->state["0"].global()
                                   : nullptr;
    if (!dtype_name) dtype_name = description.at("properties/dtype").global();
    const std::optional<DType> dtype = dtype_name ? dtype_named(dtype_name->name) : std::nullopt;
    if (!dtype) throw Error("its dtype is unknown");
    std::vector<Tile> tiles;
    for (const auto& [offsets, place] : pieces) {
      if (const std::map<std::string, Tile>* saved = safetensors_at(place)) {
        // Of two boxes of one tensor in one file, torch keeps only the last.
        const auto tile = saved->find(name);
        if (tile == saved->end() || (!offsets.is_none() && tile->second.offsets != shape_from(offsets)))
          throw Error("one of its shards is not in the file that the metadata names");
        tiles.push_back(tile->second);
        continue;
      }
      const Value piece = read_piece(place);
      if (!piece.tensor()) throw Error("one of its shards is no tensor");
      tiles.push_back(
          {offsets.is_none() ? Shape(piece.tensor()->shape.size()) : shape_from(offsets), *piece.tensor()});
    }
    return join_tiles(std::move(tiles), *dtype, shape_from(description["size"]), name);
  }

  const InputFilePtr& file_of(const Value& place) {
    if (!place["transform_descriptors"]["0"].is_none()) {
      throw Error("it was saved through the stream extension " + repr(place["transform_descriptors"]) +
                  ", which ckpt does not read");
    }
    const std::string name = part_name(place["relative_path"].text().value_or(""));
    InputFilePtr& file = files_[name];
    if (!file && !folder_.has(name))
      throw Truncated(folder_.path(), "it lacks the shard " + name,
                      Hint{"copy the files of every rank into one folder"});
    if (!file) add_part(whole_, *(file = folder_.open(name)));
    return file;
  }

  /// Null if the piece is a torch.save file.
  const std::map<std::string, Tile>* safetensors_at(const Value& place) {
    const InputFilePtr& file = file_of(place);
    const auto offset = static_cast<std::uint64_t>(required_integer(place["offset"]));
    if (const auto known = safetensors_.find({file.get(), offset}); known != safetensors_.end())
      return &known->second;
    if (offset >= file->size()) return nullptr;
    const auto rest = std::make_shared<InputFile>(file, offset, file->size() - offset);
    constexpr std::size_t telling_bytes = 16;
    const Candidate candidate{file->path(), rest, rest->head(telling_bytes)};
    if (!is_safetensors(candidate)) return nullptr;
    return &(safetensors_[{file.get(), offset}] =
                 blaming(file->path(), [&] { return saved_tiles(read_safetensors(candidate, options_)); }));
  }

  Value read_piece(const Value& place) {
    const InputFilePtr& file = file_of(place);
    const auto piece = std::make_shared<InputFile>(file, required_integer(place["offset"]),
                                                   required_integer(place["length"]));
    const TorchContents contents = read_torch_contents(piece, options_);
    if (contents.truncated) throw Truncated(file->path(), "truncated: a shard inside it is incomplete");
    whole_.source.imports.insert(contents.checkpoint.source.imports.begin(),
                                 contents.checkpoint.source.imports.end());
    whole_.collector->watch(contents.checkpoint.root);
    return contents.checkpoint.root;
  }

  const InputFolder& folder_;
  const ReadOptions& options_;
  Checkpoint whole_;
  /// For each name: the offsets of its pieces within the tensor, and their places in the files.
  std::unordered_map<std::string, std::vector<std::pair<Value, Value>>> pieces_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, Value> descriptions_;
  std::unordered_map<std::string, Value> paths_;
  std::map<std::string, InputFilePtr> files_;
  std::map<std::pair<const InputFile*, std::uint64_t>, std::map<std::string, Tile>> safetensors_;
};

}  // namespace

bool is_distributed_checkpoint(const Candidate& candidate) {
  return candidate.is_folder_with(".metadata") ||
         (!candidate.file && std::ranges::any_of(candidate.folder->list(), is_metadata_of_rank));
}

Checkpoint read_distributed_checkpoint(const Candidate& candidate, const ReadOptions& options) {
  Checkpoint whole = Assembler(*candidate.folder, options).run();
  whole.source.metadata = config_beside(*candidate.folder);
  return whole;
}

Value config_beside(const InputFolder& folder) {
  for (const std::string name : {"huggingface/config.json", "config.json"}) {
    if (folder.kind_of(name) != InputFolder::Kind::file) continue;
    if (const Value config = read_json(folder, name); config.dict()) return Dict{{"config", config}};
  }
  return {};
}

}  // namespace ckpt
