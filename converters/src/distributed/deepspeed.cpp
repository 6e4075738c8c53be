// ZeRO keeps the fp32 weights in the ranks' optimizer files. Stages 1 and 2 give each rank a run of each
// parameter group, flattened. Stage 3 gives each rank an equal, padded piece of every parameter. The experts
// of a mixture are left out of `module`, and have a file each.

#include <fmt/format.h>

#include <map>
#include <set>

#include "ckpt/warning.h"
#include "container/parts.h"
#include "distributed/distributed.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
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
    const bool is_stage_3 = !folder_->has("mp_rank_00_model_states.pt");
    const Value states = read(is_stage_3 ? model_file_of(0) : "mp_rank_00_model_states.pt");
    refuse_what_needs_deepspeed(states);
    whole_.root = states;
    read_experts(states);
    read_ranks(states);

    const Value shapes = states["param_shapes"];
    const Value groups = shapes.fields() ? make_list({shapes}) : shapes;
    if (is_stage_3 && (ranks_.empty() || !groups.sequence()))
      throw Error("it has no param_shapes or no optimizer files, so its shards cannot be cut into weights");
    if (is_stage_3) {
      gather_pieces(groups);
      gather_frozen(states);
    } else if (!ranks_.empty() && groups.sequence()) {
      gather_runs(groups);
    }
    if (!ranks_.empty()) replace_module(states, is_stage_3);  // or else the weights are whole already
    read_the_rest(states);
    return std::move(whole_);
  }

 private:
  static std::string model_file_of(std::size_t rank) {
    return fmt::format("zero_pp_rank_{}_mp_rank_00_model_states.pt", rank);
  }

  Value read(const std::string& name) {
    const Checkpoint part = read_torch(folder_->open(name), options_);
    add_part(whole_, part);
    read_.insert(name);
    return part.root;
  }

  void refuse_what_needs_deepspeed(const Value& states) const {
    if (!states["module"].fields() || states["mp_world_size"].integer().value_or(1) > 1) {
      throw Error("it is split by tensor or pipeline parallelism, which only the model's own code can undo",
                  Hint{"open its files one by one"});
    }
    if (!states["ds_autoep_layers"]["0"].is_none() || !states["autoep_layers"]["0"].is_none())
      throw Error("its experts are split by AutoEP, which ckpt does not undo",
                  Hint{"open its files one by one"});
    if (folder_->kind_of("zero") == InputFolder::Kind::folder)
      throw Error("it is a universal checkpoint, which ckpt does not read",
                  Hint{"open the one that it was made from"});
  }

  void read_experts(const Value& states) {
    // Early releases give one number, and keep an expert of every layer in one file.
    const Value counts = states["num_experts"];
    const auto add = [&](const std::string& prefix, const Value& count) {
      for (std::int64_t expert = 0; expert < count.integer().value_or(0); ++expert) {
        const Value weights = read(fmt::format("{}expert_{}_mp_rank_00_model_states.pt", prefix, expert));
        for_each_member(weights, [&](const std::string& name, const Value& weight) {
          states["module"].fields()->entries.emplace_back(name, weight);
        });
      }
    };
    if (folder_->has("expert_0_mp_rank_00_model_states.pt"))
      return add("", counts.sequence() ? counts["0"] : counts);
    for_each_member(
        counts, [&](const std::string& layer, const Value& count) { add("layer_" + layer + '_', count); });
  }

  /// So that every file of the save is counted and checked, or else named.
  void read_the_rest(const Value& states) {
    std::vector<Value> expert_ranks;
    std::vector<std::string> unknown;
    for (const std::string& name : folder_->list()) {
      if (read_.contains(name) || !name.ends_with("_states.pt")) continue;
      if (matches_glob("expp_rank_*_mp_rank_00_optim_states.pt", name)) {
        expert_ranks.push_back(read(name));
      } else if (matches_glob("zero_pp_rank_*_mp_rank_00_model_states.pt", name)) {
        read(name);  // rank 0's settings and buffers again
      } else {
        unknown.push_back(name);
      }
    }
    if (!expert_ranks.empty() && states["optimizer"].is_none()) states.fields()->set("optimizer", Dict());
    if (!expert_ranks.empty() && states["optimizer"].fields())
      states["optimizer"].fields()->set("expert_ranks", make_list(std::move(expert_ranks)));
    if (!unknown.empty())
      whole_.source.warnings.push_back(
          coded("unread", "not read, since they are no part of this save: " + list_some(unknown)));
  }

  void read_ranks(const Value& states) {
    const std::int64_t stage = states.at("ds_config/zero_optimization/stage").integer().value_or(0);
    const std::string prefix = folder_->has("bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt") ? "bf16_" : "";
    const auto name_of_rank = [&](std::size_t rank) {
      return fmt::format("{}zero_pp_rank_{}_mp_rank_00_optim_states.pt", prefix, rank);
    };
    if (stage == 0 && !folder_->has(name_of_rank(0))) return;
    for (std::int64_t count = 1; std::ssize(ranks_) < count;) {
      const Value state = read(name_of_rank(ranks_.size()))["optimizer_state_dict"];
      if (!state.fields())
        throw Error(folder_->path() / name_of_rank(ranks_.size()), "it holds no optimizer_state_dict");
      const Value declared = state["partition_count"];
      count = declared.integer().value_or(
          declared.sequence() ? 1 : states["dp_world_size"].integer().value_or(1));
      for_each_member(declared, [&](const std::string&, const Value& of_group) {
        count = std::max(count, of_group.integer().value_or(1));
      });
      ranks_.push_back(state);
    }
  }

  void gather_runs(const Value& groups) {
    bool is_all_gathered = true;
    for_each_member(groups, [&](const std::string& group, const Value& shapes) {
      // Under expert parallelism the ranks hold different experts under the same names.
      if (ranks_.front()["partition_count"][group].integer().value_or(std::ssize(ranks_)) <
          std::ssize(ranks_)) {
        is_all_gathered = false;
        return;
      }
      std::vector<Value> runs;
      runs.reserve(ranks_.size());
      for (const Value& rank : ranks_) {
        const Value shares = rank["single_partition_of_fp32_groups"];
        runs.push_back(shares[group]);
        if (shares.sequence() && runs.back().tensor()) shares.sequence()->items[*parse_integer(group)] = {};
      }
      cut_run(joined(runs), shapes, ranks_.front()["param_alignment_paddings"][group]);
    });
    if (!is_all_gathered) {
      whole_.source.warnings.push_back(coded(
          "master_weights",
          "the experts are as their own files have them; their fp32 master copies stay in the optimizer's "
          "state"));
      return;
    }
    for (const Value& rank : ranks_) rank.fields()->erase("single_partition_of_fp32_groups");
  }

  /// `paddings`, if any, are the gaps after the parameters.
  void cut_run(const Tensor& flat, const Value& shapes, const Value& paddings) {
    std::uint64_t offset = 0;
    std::size_t index = 0;
    for_each_member(shapes, [&](const std::string& name, const Value& shape) {
      offset += (weights_[name] = cut(flat, offset, shape_from(shape))).element_count();
      if (!paddings.is_none())
        offset = checked_add(offset, required_integer(paddings[std::to_string(index++)]));
    });
    // Only the padding that aligns the ranks' runs may be left over.
    if (flat.element_count() >= offset + 2 * ranks_.size() * 4)
      throw Error("its shards hold more values than its parameters; they are not of one save");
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
      while (fragments.size() < ranks_.size())
        fragments.push_back(read(model_file_of(fragments.size()))["frozen_param_fragments"]);
      std::vector<Value> pieces;
      pieces.reserve(fragments.size());
      for (const Value& rank : fragments) pieces.push_back(rank[name]);
      weights_[name] = cut(joined(pieces), 0, shape_from(shape));
    });
    states.fields()->erase("frozen_param_fragments");
  }

  void replace_module(const Value& states, bool is_stage_3) {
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
    std::set<std::string> buffers;
    for_each_member(states["buffer_names"], [&](const std::string&, const Value& name) {
      buffers.emplace(name.text().value_or(""));
    });
    Dict module;
    Dict working_copy;
    for_each_member(old_module, [&](const std::string& name, const Value& old) {
      if (const auto twin = old.tensor() ? by_view.find(view_key(*old.tensor())) : by_view.end();
          twin != by_view.end())
        weights_.emplace(name, twin->second);
      const auto consolidated = weights_.extract(name);
      if (is_stage_3 && !consolidated && old.tensor() && old.tensor()->shape == Shape{0} &&
          !buffers.contains(name)) {
        throw Error("none of its shards holds " + name + ", which is only a placeholder in `module`",
                    Hint{"save it again with a release of DeepSpeed that lists tied and frozen parameters"});
      }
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
  std::set<std::string> read_;
  std::vector<Value> ranks_;
  std::map<std::string, Tensor> weights_;
};

}  // namespace

bool is_deepspeed_folder(const Candidate& candidate) { return shard_folder(candidate) != nullptr; }

Checkpoint read_deepspeed_folder(const Candidate& candidate, const ReadOptions& options) {
  return Consolidator(candidate.path, shard_folder(candidate), options).run();
}

}  // namespace ckpt
