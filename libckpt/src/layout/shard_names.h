#pragma once

// The names under which the ranks of one save put their files into one folder.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

enum class ShardScheme : std::uint8_t {
  fairscale,    ///< checkpoint_last-shard1.pt
  dtensor,      ///< model_world_size_2_rank_1.pt
  llama,        ///< consolidated.01.pth
  safetensors,  ///< shard-00002-model-00001-of-00001.safetensors
};

struct ShardName {
  ShardScheme scheme = ShardScheme::fairscale;
  /// The name less the rank, such as `checkpoint_last.pt`, which stands for all the ranks' files.
  std::string set;
  /// As the name has it.
  std::int64_t rank = 0;
  /// Null unless the name says.
  std::optional<std::int64_t> world_size;
  /// What lies around the rank.
  std::string before;
  std::string after;

  /// The same file of another rank.
  std::string of_rank(std::int64_t other) const;
};

std::optional<ShardName> parse_shard_name(std::string_view name);

struct ShardSet {
  /// Of its first file.
  ShardName name;
  std::vector<std::string> files;

  /// False of a lone `consolidated.00.pth`, which most often is a whole model.
  bool is_split() const { return name.scheme != ShardScheme::llama || name.rank > 0 || files.size() > 1; }
  /// False of the files that verl writes beside the weights.
  bool is_model() const { return name.set != "optim.pt" && name.set != "extra_state.pt"; }
};

/// Groups the names of one folder's files.
std::vector<ShardSet> find_shard_sets(const std::vector<std::string>& names);

/// Megatron gives each rank a folder instead: `mp_rank_01`, or `mp_rank_01_003` in a pipeline.
bool names_megatron_rank(std::string_view name);

}  // namespace ckpt
