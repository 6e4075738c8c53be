// Megatron saves `mp_rank_TENSOR_STAGE/model_optim_rng.pt`. Its `args` say how many ranks there are, and a
// layer's name says how it was cut. Each stage of a pipeline numbers its own layers from 0.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "ckpt/text.h"
#include "distributed/replicas.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/paths.h"
#include "shards/joins.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Of megatron-core's names and the older ones. The first that matches counts.
constexpr auto megatron_splits = std::to_array<std::pair<std::string_view, Split>>({
    {"*norm.weight *norm.bias *.layer_norm_weight *.layer_norm_bias *position_embeddings.weight "
     "*tokentype_embeddings.weight *.inv_freq *pooler.dense.* *lm_head.dense.* binary_head.* "
     "*.linear_proj.bias *.linear_fc2.bias *attention.dense.bias *.dense_4h_to_h.bias",
     Split::copied},
    {"*word_embeddings.weight *output_layer.weight *output_layer.bias *.linear_qkv.weight *.linear_qkv.bias "
     "*.query_key_value.weight *.query_key_value.bias",
     Split::rows},
    {"*.mlp.linear_fc1.weight *.mlp.linear_fc1.bias *.mlp.dense_h_to_4h.weight *.mlp.dense_h_to_4h.bias",
     Split::gated_rows},
    {"*.linear_proj.weight *.mlp.linear_fc2.weight *attention.dense.weight *.mlp.dense_4h_to_h.weight",
     Split::columns},
});

/// One entry of a model's state, which older releases nest by module.
struct StateEntry {
  std::vector<std::string> keys;
  /// For each rank of tensor parallelism. A tensor has further copies if several stages hold it.
  std::vector<PerRank> copies;
};

class MegatronModel {
 public:
  explicit MegatronModel(Value args) : args_(std::move(args)) {}

  /// In the order in which the data passes through them.
  void add_stage(const PerRank& states) {
    first_layers_ = layer_counts_;
    add_entries(states, {});
  }

  Value join() && {
    const auto layers = args_["num_layers"].integer();
    if (layers &&
        std::ranges::none_of(layer_counts_, [&](const auto& stack) { return stack.second == layers; }))
      refuse_to_guess(fmt::format("its stages do not add up to the {} layers that its args give", *layers));
    // The last stage has a copy of tied embeddings, which a model of one stage does not.
    merge_copy("word_embeddings_for_head.weight", "language_model.embedding.word_embeddings.weight");
    if (args_["untie_embeddings_and_output_weights"].boolean() == false)
      merge_copy("output_layer.weight", "embedding.word_embeddings.weight");

    const Value model = make_ordered_dict();
    for (const std::string& name : order_) {
      const StateEntry& entry = entries_.at(name);
      Value parent = model;
      for (const std::string& key : std::span(entry.keys).first(entry.keys.size() - 1)) {
        if (!parent[key].fields()) parent.fields()->set(key, make_ordered_dict());
        parent = parent[key];
      }
      parent.fields()->entries.emplace_back(entry.keys.back(), join_entry(name, entry));
    }
    return model;
  }

 private:
  void add_entries(const PerRank& states, const std::vector<std::string>& above) {
    constexpr std::size_t deepest = 8;
    if (above.size() > deepest) refuse_to_guess("its model is nested deeper than any of Megatron's");
    for_each_key(states, [&](const Value& key, const PerRank& values) {
      check_tensor_names(++visited_);
      std::vector<std::string> keys = above;
      keys.push_back(renumbered(key_name(key), ckpt::join(above, ".")));
      if (is_mapping(values.front()) && !keys.back().ends_with("_extra_state"))
        return add_entries(values, keys);
      const std::string name = ckpt::join(keys, ".");
      const auto [entry, is_new] = entries_.try_emplace(name, StateEntry{std::move(keys)});
      if (is_new) order_.push_back(name);
      entry->second.copies.push_back(values);
    });
  }

  std::string renumbered(const std::string& key, const std::string& parent) {
    constexpr std::string_view label = "layers.";
    const std::size_t found = ('.' + key).find(".layers.");
    if (found == std::string::npos) return key;
    const std::size_t start = found + label.size();
    const std::size_t end = std::min(key.find('.', start), key.size());
    const std::optional<std::int64_t> local = parse_integer(std::string_view(key).substr(start, end - start));
    if (!local) return key;
    const std::string stack = parent + '.' + key.substr(0, start);
    const auto count = static_cast<std::int64_t>(checked_add(checked_add(first_layers_[stack], *local), 1));
    layer_counts_[stack] = std::max(layer_counts_[stack], count);
    return fmt::format("{}{}{}", key.substr(0, start), count - 1, key.substr(end));
  }

  void merge_copy(const std::string& copy, const std::string& original) {
    if (!entries_.contains(copy) || !entries_.contains(original)) return;
    entries_[original].copies.push_back(entries_[copy].copies.front());
    std::erase(order_, copy);
  }

  Value join_entry(const std::string& name, const StateEntry& entry) const {
    const PerRank& first = entry.copies.front();
    // Transformer Engine's record of fp8 scales, of which Megatron's own resharding keeps one rank's too.
    if (name.ends_with("_extra_state") || !holds_tensors(first.front())) return first.front();
    std::vector<Tensor> parts;
    for (std::size_t rank = 0; rank < first.size(); ++rank) {
      PerRank copies;
      for (const PerRank& of_stage : entry.copies) copies.push_back(of_stage[rank]);
      parts.push_back(join_replicas(tensors_of(copies, name), name));
    }
    if (parts.size() == 1) return parts.front();
    const Split split = split_of(name, parts.front().shape);
    const Tensor whole = join_parallel(parts, split, name);
    const auto width = args_["hidden_size"].integer();
    if (split != Split::copied && whole.shape.size() == 2 && width &&
        whole.shape[split == Split::columns ? 0 : 1] != width)
      refuse_to_guess(fmt::format("the shards of {} add up to {}, which its args contradict", name,
                                  format_shape(whole.shape)));
    return whole;
  }

  Split split_of(const std::string& name, const Shape& part) const {
    const auto* const row = std::ranges::find_if(megatron_splits, [&](const auto& candidate) {
      return std::ranges::any_of(split(candidate.first, " "), [&](std::string_view glob) {
        return matches_glob(std::string(glob), name);
      });
    });
    if (row == megatron_splits.end())
      refuse_to_guess(name + " is no layer that ckpt knows, and its shards do not say how it was split");
    if (row->second != Split::gated_rows) return row->second;
    // A gate makes the first matrix twice as tall as the second is wide, whatever flag asked for it.
    const std::string mlp = name.substr(0, name.rfind(".mlp.")) + ".mlp.";
    const auto second =
        entries_.find(mlp + (contains(name, "linear_fc1") ? "linear_fc2.weight" : "dense_4h_to_h.weight"));
    const Tensor* matrix =
        second == entries_.end() ? nullptr : second->second.copies.front().front().tensor();
    if (matrix && matrix->shape.size() == 2 && !part.empty()) {
      if (part[0] == matrix->shape[1]) return Split::rows;
      if (part[0] - matrix->shape[1] == matrix->shape[1]) return Split::gated_rows;
    }
    refuse_to_guess("nothing shows whether " + name + " has a gate");
  }

  Value args_;
  std::map<std::string, StateEntry> entries_;
  std::vector<std::string> order_;
  /// For each stack of layers: how many the stages so far have had, and how many those before this one.
  std::map<std::string, std::int64_t> layer_counts_;
  std::map<std::string, std::int64_t> first_layers_;
  std::uint64_t visited_ = 0;
};

struct MegatronGrid {
  std::int64_t tensor = 1;
  std::int64_t stages = 1;
};

MegatronGrid read_megatron_ranks(RankFiles& files) {
  const std::vector<std::string> names = files.folder().list();
  const std::string some = *std::ranges::find_if(names, names_megatron_rank);
  const bool has_stages = std::ranges::count(some, '_') > 2;
  const char* file = files.folder().has(some + "/model_rng.pt") ? "model_rng.pt" : "model_optim_rng.pt";
  if (std::ranges::count(some, '_') > 3)
    refuse_to_guess("it is split by expert parallelism, which ckpt does not undo");
  MegatronGrid grid;
  const auto name_of_rank = [&](std::int64_t rank) {
    return has_stages ? fmt::format("mp_rank_{:02}_{:03}/{}", rank % grid.tensor, rank / grid.tensor, file)
                      : fmt::format("mp_rank_{:02}/{}", rank, file);
  };
  files.read(1, name_of_rank);
  const Value first = files.roots().front();
  const Value args = first["args"];
  const auto tensor = args["tensor_model_parallel_size"].integer();
  if (!tensor && std::ranges::count_if(names, names_megatron_rank) > 1)
    refuse_to_guess("it has no args to say how it was split");
  if (args["expert_model_parallel_size"].integer() > 1)
    refuse_to_guess("it is split by expert parallelism, which ckpt does not undo");
  if (tensor > 1 && first["checkpoint_version"].number().value_or(0) < 2)
    refuse_to_guess("its checkpoint_version is below 2, when the heads lay in another order");
  grid = {tensor.value_or(1), args["pipeline_model_parallel_size"].integer().value_or(1)};
  if (grid.tensor < 1 || grid.stages < 1 || has_stages != (grid.stages > 1))
    refuse_to_guess("the names of its folders contradict its args");
  files.read(static_cast<std::int64_t>(checked_multiply(grid.tensor, grid.stages)), name_of_rank);
  for (const char* path :
       {"iteration", "args/tensor_model_parallel_size", "args/pipeline_model_parallel_size",
        "args/consumed_train_samples", "args/seed", "args/save"})
    files.require_same(path);
  return grid;
}

}  // namespace

Value join_megatron(RankFiles& files) {
  const MegatronGrid grid = read_megatron_ranks(files);
  const PerRank& roots = files.roots();
  if (roots.size() == 1) return roots.front();
  const Value first = roots.front();

  // With virtual stages, the data passes through each rank's `model0`, and then through each one's `model1`.
  std::vector<std::string> chunks;
  while (first[fmt::format("model{}", chunks.size())].fields())
    chunks.push_back(fmt::format("model{}", chunks.size()));
  if (chunks.empty()) chunks = {"model"};
  MegatronModel model(first["args"]);
  for (const std::string& chunk : chunks) {
    for (auto stage = roots.begin(); stage != roots.end(); stage += grid.tensor)
      model.add_stage(each_at({stage, stage + grid.tensor}, chunk));
  }

  Dict root = {{"model", std::move(model).join()}};
  for_each_member(first, [&](const std::string& key, const Value& value) {
    if (std::ranges::count(chunks, key) > 0) return;
    const bool is_own = key != "args" && holds_tensors(value);
    root.set(key, is_own ? by_rank(each_at(roots, join_path("", key))) : value);
  });
  Dict& args = *first["args"].fields();
  for (const char* size : {"tensor_model_parallel_size", "pipeline_model_parallel_size",
                           "transformer_pipeline_model_parallel_size"}) {
    if (args.find(size)) args.set(size, 1);
  }
  for (const char* setting :
       {"virtual_pipeline_model_parallel_size", "num_layers_per_virtual_pipeline_stage"}) {
    if (args.find(setting)) args.set(setting, {});
  }
  return root;
}

}  // namespace ckpt
