// ZeRO keeps the fp32 weights in the ranks' optimizer files. Stages 1 and 2 give each rank a run of each
// parameter group, flattened. Stage 3 gives each rank an equal, padded piece of every parameter.

#include <fmt/format.h>

#include <map>

#include "distributed/distributed.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "parts.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/containers.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

/// The folder of the shards: this one, or the one that its file `latest` names. Null if there are none.
InputFolderPtr shard_folder(const Candidate& candidate) {
  const auto has_states = [](const InputFolder& folder) {
    return folder.has("mp_rank_00_model_states.pt") ||
           folder.has("zero_pp_rank_0_mp_rank_00_model_states.pt");
  };
  if (candidate.file) return nullptr;
  if (has_states(*candidate.folder)) return candidate.folder;
  if (candidate.folder->kind_of("latest") != InputFolder::Kind::file) return nullptr;
  const std::string tag = candidate.folder->open("latest")->head(255);
  const InputFolderPtr tagged = candidate.folder->subfolder(part_name(split(tag, "\r\n").front()));
  return has_states(*tagged) ? tagged : nullptr;
}

/// Elements `first` onwards of a flat tensor, in a storage of their own.
Tensor cut(const Tensor& flat, std::uint64_t first, const Shape& shape) {
  const std::uint64_t count = element_count(shape);
  if (checked_add(first, count) > flat.element_count())
    throw Error("its shards hold fewer values than its parameters; a rank's file may be from another save");
  return make_tensor(flat.dtype, shape,
                     slice(values_of(flat), first * size_of(flat.dtype), count * size_of(flat.dtype)));
}

Tensor joined(const std::vector<Value>& pieces) {
  std::vector<StoragePtr> parts;
  for (const Value& piece : pieces) {
    if (!piece.tensor() || piece.tensor()->dtype != pieces.front().tensor()->dtype)
      throw Error("a rank lacks its share of the fp32 weights");
    parts.push_back(values_of(*piece.tensor()));
  }
  if (parts.empty()) throw Error("a rank lacks its share of the fp32 weights");
  const DType dtype = pieces.front().tensor()->dtype;
  const StoragePtr bytes = concatenate(std::move(parts));
  return make_tensor(dtype, {static_cast<std::int64_t>(bytes->size() / size_of(dtype))}, bytes);
}

class Consolidator {
 public:
  Consolidator(const std::filesystem::path& given, InputFolderPtr folder, const ReadOptions& options)
      : folder_(std::move(folder)), options_(options), whole_(checkpoint_of_parts(given, "deepspeed")) {}

  Checkpoint run() && {
    const bool is_stage_3 = !exists("mp_rank_00_model_states.pt");
    const Value states =
        read(is_stage_3 ? "zero_pp_rank_0_mp_rank_00_model_states.pt" : "mp_rank_00_model_states.pt");
    if (!states["module"].fields() || states["mp_world_size"].integer().value_or(1) > 1) {
      throw Error(
          "it is split by tensor or pipeline parallelism, which only the model's own code can undo; open its "
          "files one by one");
    }
    whole_.root = states;
    read_ranks(states);
    if (ranks_.empty()) return std::move(whole_);  // no ZeRO: the weights are whole already

    if (!states["param_shapes"].sequence() && !states["param_shapes"].fields())
      throw Error("it has no param_shapes, so its shards cannot be cut into weights");
    const Value groups =
        states["param_shapes"].sequence() ? states["param_shapes"] : make_list({states["param_shapes"]});
    if (is_stage_3) {
      gather_pieces(groups);
      gather_frozen(states);
    } else {
      gather_runs(groups);
    }
    replace_module(states);
    return std::move(whole_);
  }

 private:
  bool exists(const std::string& name) const { return folder_->has(name); }

  Value read(const std::string& name) {
    const Checkpoint part = read_torch(folder_->open(name), options_);
    add_part(whole_, part);
    return part.root;
  }

  void read_ranks(const Value& states) {
    const std::int64_t stage = states.at("ds_config/zero_optimization/stage").integer().value_or(0);
    const std::string prefix = exists("bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt") ? "bf16_" : "";
    const auto name_of_rank = [&](std::size_t rank) {
      return fmt::format("{}zero_pp_rank_{}_mp_rank_00_optim_states.pt", prefix, rank);
    };
    if (stage == 0 && !exists(name_of_rank(0))) return;
    for (std::int64_t count = 1; std::ssize(ranks_) < count;) {
      const Value state = read(name_of_rank(ranks_.size()))["optimizer_state_dict"];
      if (!state.fields())
        throw Error(folder_->path() / name_of_rank(ranks_.size()), "it holds no optimizer_state_dict");
      const Value declared = state["partition_count"];
      count = declared.integer().value_or(
          declared["0"].integer().value_or(states["dp_world_size"].integer().value_or(1)));
      ranks_.push_back(state);
    }
  }

  void gather_runs(const Value& groups) {
    for_each_member(groups, [&](const std::string& group, const Value& shapes) {
      std::vector<Value> runs;
      runs.reserve(ranks_.size());
      for (const Value& rank : ranks_) runs.push_back(rank["single_partition_of_fp32_groups"][group]);
      const Tensor flat = joined(runs);
      std::uint64_t offset = 0;
      for_each_member(shapes, [&](const std::string& name, const Value& shape) {
        offset += (weights_[name] = cut(flat, offset, shape_from(shape))).element_count();
      });
      // Only the padding that aligns the ranks' runs may be left over.
      if (flat.element_count() - offset >= 2 * ranks_.size() * 4)
        throw Error("its shards hold more values than its parameters; they are not of one save");
    });
    for (const Value& rank : ranks_) rank.fields()->erase("single_partition_of_fp32_groups");
  }

  void gather_pieces(const Value& groups) {
    std::vector<Tensor> flats;
    for (const Value& rank : ranks_) {
      const Value runs = rank["fp32_flat_groups"];
      flats.push_back(joined(runs.sequence() ? runs.sequence()->items : std::vector<Value>{runs}));
      rank.fields()->erase("fp32_flat_groups");
    }
    std::uint64_t offset = 0;
    for_each_member(groups, [&](const std::string&, const Value& shapes) {
      for_each_member(shapes, [&](const std::string& name, const Value& size) {
        const Shape shape = shape_from(size);
        const auto share =
            static_cast<std::int64_t>((element_count(shape) + flats.size() - 1) / flats.size());
        std::vector<Value> pieces;
        pieces.reserve(flats.size());
        for (const Tensor& flat : flats) pieces.emplace_back(cut(flat, offset, {share}));
        weights_[name] = cut(joined(pieces), 0, shape);
        offset += share;
      });
    });
    if (offset != flats.front().element_count())
      throw Error("its shards hold more values than its parameters; they are not of one save");
  }

  /// Frozen parameters have no optimizer state, so their pieces are in the ranks' model files.
  void gather_frozen(const Value& states) {
    std::vector<Value> fragments = {states["frozen_param_fragments"]};
    for_each_member(states["frozen_param_shapes"], [&](const std::string& name, const Value& shape) {
      while (fragments.size() < ranks_.size()) {
        fragments.push_back(read(fmt::format("zero_pp_rank_{}_mp_rank_00_model_states.pt",
                                             fragments.size()))["frozen_param_fragments"]);
      }
      std::vector<Value> pieces;
      pieces.reserve(fragments.size());
      for (const Value& rank : fragments) pieces.push_back(rank[name]);
      weights_[name] = cut(joined(pieces), 0, shape_from(shape));
    });
    states.fields()->erase("frozen_param_fragments");
  }

  void replace_module(const Value& states) {
    const Value old_module = states["module"];
    for_each_member(states["shared_params"], [&](const std::string& alias, const Value& target) {
      const auto found = weights_.find(std::string(target.text().value_or("")));
      if (found != weights_.end()) weights_.emplace(alias, Tensor(found->second));
    });
    // Older saves do not list tied names, but show them as one view.
    std::map<ViewKey, Tensor> by_view;
    for_each_member(old_module, [&](const std::string& name, const Value& old) {
      if (old.tensor() && old.tensor()->element_count() > 0 && weights_.contains(name))
        by_view.emplace(view_key(*old.tensor()), weights_[name]);
    });
    Dict module;
    Dict working_copy;
    for_each_member(old_module, [&](const std::string& name, const Value& old) {
      if (const auto twin = old.tensor() ? by_view.find(view_key(*old.tensor())) : by_view.end();
          twin != by_view.end())
        weights_.emplace(name, twin->second);
      const auto consolidated = weights_.extract(name);
      module.entries.emplace_back(name, consolidated ? Value(consolidated.mapped()) : old);
      if (consolidated) working_copy.entries.emplace_back(name, old);
    });
    for (const auto& [name, tensor] : weights_) module.entries.emplace_back(name, tensor);
    states.fields()->set("module", make_ordered_dict(std::move(module)));
    states.fields()->set("optimizer",
                         Dict{{"ranks", make_list(ranks_)}, {"working_copy", std::move(working_copy)}});
  }

  InputFolderPtr folder_;
  const ReadOptions& options_;
  Checkpoint whole_;
  std::vector<Value> ranks_;
  std::map<std::string, Tensor> weights_;
};

}  // namespace

bool is_deepspeed_folder(const Candidate& candidate) { return shard_folder(candidate) != nullptr; }

Checkpoint read_deepspeed_folder(const Candidate& candidate, const ReadOptions& options) {
  return Consolidator(candidate.path, shard_folder(candidate), options).run();
}

}  // namespace ckpt
