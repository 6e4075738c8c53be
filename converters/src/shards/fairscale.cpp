// fairscale's FSDP lays the parameters of each wrapped module end to end, and gives each rank an equal,
// padded run of that. `fsdp_metadata` has their names and shapes, and the rank's padding.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ckpt/fairseq.h"
#include "distributed/replicas.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "model/storages.h"
#include "model/views.h"
#include "shards/joins.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

/// Makes one state dict of the ranks' local ones.
class FlatParameters {
 public:
  FlatParameters(RankFiles& files, const PerRank& states) : files_(files) {
    for_each_key(states, [&](const Value& key, const PerRank& values) { stored_[key_name(key)] = values; });
  }

  Value run() && {
    const PerRank metadata = each_at(files_.roots(), "fsdp_metadata");
    for_each_member(metadata.front()["param_metadata"], [&](const std::string& index, const Value& module) {
      const std::string path(module["fsdp_path"].text().value_or(""));
      const std::string prefix = path.empty() ? "" : path + '.';
      for_each_key(each_at(metadata, "param_metadata/" + index + "/params"),
                   [&](const Value& key, const PerRank& flat) {
                     cut(join_runs(prefix + key_name(key), flat), prefix, flat.front());
                   });
      for_each_member(module["shared_param_info"], [&](const std::string&, const Value& names) {
        tie(prefix + key_name(names["1"]), prefix + key_name(names["0"]));
      });
    });
    add_buffers(metadata.front()["buffer_names"]);
    for (const auto& [name, values] : stored_) {
      const Tensor* tensor = values.front().tensor();
      const auto twin = std::ranges::find_if(unflattened_, [&](const auto& entry) {
        return tensor && view_key(entry.second) == view_key(*tensor);
      });
      if (twin == unflattened_.end())
        refuse_to_guess("fsdp_metadata does not say how " + name + " was split");
      if (!weights_.contains(name)) tie(name, twin->first);
    }
    return make_ordered_dict(std::move(state_));
  }

 private:
  static std::uint64_t total_of(const Value& description) {
    std::uint64_t total = 0;
    for_each_member(description["shapes"], [&](const std::string&, const Value& shape) {
      total = checked_add(total, element_count(shape_from(shape)));
    });
    return total;
  }

  Tensor join_runs(const std::string& name, const PerRank& descriptions) {
    const auto stored = stored_.extract(name);
    if (!stored) refuse_to_guess("it lacks " + name + ", which fsdp_metadata lists");
    std::vector<Tensor> runs = tensors_of(stored.mapped(), name);
    if (runs.front().element_count() > 0) unflattened_.emplace(name, runs.front());
    const DType dtype = runs.front().dtype;
    const std::uint64_t total = total_of(descriptions.front());
    std::vector<StoragePtr> values;
    for (std::size_t rank = 0; rank < runs.size(); ++rank) {
      const std::int64_t padding = required_integer(descriptions[rank]["padding"]);
      const auto length = static_cast<std::int64_t>(runs[rank].element_count());
      if (padding < 0 || padding > length || runs[rank].dtype != dtype ||
          runs[rank].shape != runs.front().shape ||
          !are_alike({descriptions[rank]["names"], descriptions.front()["names"]}))
        files_.refuse(rank, "its " + name + " does not go with the first shard's");
      values.push_back(slice(values_of(runs[rank]), 0, (length - padding) * size_of(dtype)));
    }
    const Shape flat = {static_cast<std::int64_t>(total)};
    const std::uint64_t bytes = checked_multiply(total, size_of(dtype));
    // A module that was wrapped with a group of one rank is whole on each.
    if (std::ranges::all_of(values, [&](const StoragePtr& run) { return run->size() == bytes; }))
      return make_tensor(dtype, flat, values_of(join_replicas(runs, name)));
    const StoragePtr joined = concatenate(std::move(values));
    if (joined->size() != bytes)
      refuse_to_guess(fmt::format("its shards hold {} values of {}, whose parameters have {}",
                                  joined->size() / size_of(dtype), name, total));
    return make_tensor(dtype, flat, joined);
  }

  void cut(const Tensor& flat, const std::string& prefix, const Value& description) {
    std::uint64_t offset = 0;
    for_each_member(description["shapes"], [&](const std::string& index, const Value& size) {
      const Value name = description["names"][index];
      if (!name.text()) throw Error("its fsdp_metadata has more shapes than names; the file is damaged");
      const Shape shape = shape_from(size);
      const std::uint64_t bytes = element_count(shape) * size_of(flat.dtype);
      add(prefix + key_name(name), make_tensor(flat.dtype, shape, slice(flat.storage, offset, bytes)));
      offset += bytes;
    });
  }

  void add(const std::string& name, const Tensor& tensor) {
    if (!weights_.emplace(name, tensor).second) throw Error("its fsdp_metadata lists " + name + " twice");
    state_.entries.emplace_back(name, tensor);
  }

  void tie(const std::string& alias, const std::string& name) {
    if (!weights_.contains(name)) refuse_to_guess(alias + " is tied to " + name + ", which no shard holds");
    add(alias, weights_.at(name));
  }

  /// Each rank has its own, and fairscale takes the first one's.
  void add_buffers(const Value& names) {
    std::vector<std::string> differing;
    for_each_member(names, [&](const std::string&, const Value& key) {
      const std::string name = key_name(key);
      const auto stored = stored_.extract(name);
      if (!stored) return;  // it is not persistent
      const std::vector<Tensor> copies = tensors_of(stored.mapped(), name);
      if (!is_placeholder(name) && !are_replicas(copies)) differing.push_back(name);
      add(name, copies.front());
    });
    if (!differing.empty())
      files_.warn("ranks_differ",
                  "these buffers differ between the ranks, and are the first one's: " + list_some(differing));
  }

  RankFiles& files_;
  std::map<std::string, PerRank> stored_;
  /// The first rank's runs. Where nothing is flattened, a tied name shows as a second key with the same view.
  std::map<std::string, Tensor> unflattened_;
  std::map<std::string, Tensor> weights_;
  Dict state_;
};

/// fsdp_metadata lists a module once, even if the model has it under two names.
void name_shared_embeddings(const Value& state, const Value& root) {
  const Value embeddings = state["encoder.embed_tokens.weight"];
  if (embeddings.record() && state["decoder.embed_tokens.weight"].is_none() &&
      Value(fairseq_settings(root))["share_all_embeddings"].boolean() == true)
    state.fields()->set("decoder.embed_tokens.weight", *embeddings.record());
}

Value distributed_settings(const Value& root) { return plain(root.at("cfg/distributed_training")); }

void read_fairseq_ranks(RankFiles& files, const ShardSet& set) {
  const auto name_of_rank = [&](std::int64_t rank) { return set.name.of_rank(rank); };
  files.read(1, name_of_rank);
  const Value first = files.roots().front();
  if (!first["fsdp_metadata"]["param_metadata"].sequence() || !first["model"].fields())
    refuse_to_guess(name_of_rank(0) + " has no fsdp_metadata to say how it was split");
  if (plain(first.at("cfg/common/model_parallel_size")).integer() > 1)
    refuse_to_guess("it is one part of a model-parallel run, whose files do not say how it was split");
  // Without a count, the lengths of the runs still show whether one is absent.
  files.read(distributed_settings(first)["distributed_world_size"].integer().value_or(std::ssize(set.files)),
             name_of_rank);

  for (const char* path :
       {"cfg/distributed_training/distributed_world_size", "cfg/checkpoint/save_dir", "cfg/common/seed"})
    files.require_same(path);
  files.require_same("num_updates", [](const Value& root) {
    const Sequence* history = root["optimizer_history"].sequence();
    return history && !history->items.empty() ? history->items.back()["num_updates"] : Value();
  });
  files.require_same("extra_state/val_loss");
  for (std::int64_t rank = 0; const Value& root : files.roots()) {
    if (const auto own = distributed_settings(root)["distributed_rank"].integer(); own && own != rank)
      files.refuse(rank, fmt::format("it was saved by rank {}", *own));
    ++rank;
  }
}

}  // namespace

Value join_fairscale(RankFiles& files, const ShardSet& set) {
  read_fairseq_ranks(files, set);
  const PerRank& roots = files.roots();
  const Value root = roots.front();
  for (const std::string path : {"model", "extra_state/ema", "extra_state/ema_fp32_params"}) {
    if (root.at(path).is_none()) continue;
    const Value parent = path == "model" ? root : root["extra_state"];
    const Value state = FlatParameters(files, each_at(roots, path)).run();
    name_shared_embeddings(state, root);
    if (parent.fields()) parent.fields()->set(last_part(path, "/"), state);
  }
  // Its moments go by the flat parameters, and the order that an unsharded model would give them is not
  // saved.
  if (!root["last_optimizer_state"].is_none())
    root.fields()->set("last_optimizer_state", by_rank(each_at(roots, "last_optimizer_state")));
  root.fields()->erase("fsdp_metadata");
  if (Dict* settings = root.at("cfg/distributed_training").dict()) settings->set("use_sharded_state", false);
  return root;
}

}  // namespace ckpt
