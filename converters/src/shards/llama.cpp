// Meta's checkpoints have a file for each rank of tensor parallelism. They do not say how a weight was cut,
// but the model's code is one and the same, and params.json has the lengths that the cuts must add up to.

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "container/json_values.h"
#include "model/paths.h"
#include "shards/joins.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

struct LlamaSizes {
  std::int64_t dim = 0;
  /// The rows of all the heads together.
  std::int64_t queries = 0;
  std::int64_t keys = 0;
};

std::optional<LlamaSizes> read_llama_sizes(const InputFolder& folder) {
  if (!folder.has("params.json")) return std::nullopt;
  const InputFilePtr file = folder.open("params.json");
  const Value stored = blaming(file->path(), [&] { return read_json(*file); });
  const Value params = stored["model"].dict() ? stored["model"] : stored;
  const std::int64_t dim = params["dim"].integer().value_or(0);
  const std::int64_t heads = params["n_heads"].integer().value_or(0);
  if (dim <= 0 || heads <= 0) return std::nullopt;
  const auto rows_for = [&](std::int64_t count) {
    return static_cast<std::int64_t>(
        checked_multiply(count, params["head_dim"].integer().value_or(dim / heads)));
  };
  return LlamaSizes{dim, rows_for(heads), rows_for(params["n_kv_heads"].integer().value_or(heads))};
}

/// 0 if the first shard does not show it.
std::int64_t count_llama_ranks(const Value& first, const LlamaSizes& sizes) {
  const Value queries = first["layers.0.attention.wq.weight"];
  const std::int64_t rows =
      queries.tensor() && queries.tensor()->shape.size() == 2 ? queries.tensor()->shape[0] : 0;
  return rows > 0 && sizes.queries % rows == 0 ? sizes.queries / rows : 0;
}

Split llama_split(const std::string& name, const Shape& part, const LlamaSizes& sizes) {
  if (name.ends_with("norm.weight") || name.ends_with("rope.freqs")) return Split::copied;
  // Llama 3 cuts the vocabulary, and those before it the width.
  if (name == "tok_embeddings.weight")
    return part.size() == 2 && part[1] == sizes.dim ? Split::rows : Split::columns;
  if (name == "output.weight" || matches_glob("layers.*.attention.w[qkv].weight", name) ||
      matches_glob("layers.*.feed_forward.w[13].weight", name))
    return Split::rows;
  if (matches_glob("layers.*.attention.wo.weight", name) ||
      matches_glob("layers.*.feed_forward.w2.weight", name))
    return Split::columns;
  refuse_to_guess(name + " is no weight of Llama's, and its shards do not say how it was split");
}

void check_llama_shape(const std::string& name, const Shape& shape, Split split, const LlamaSizes& sizes) {
  if (split == Split::copied) return;
  const bool has_keys = name.ends_with("wk.weight") || name.ends_with("wv.weight");
  const std::size_t width_axis = split == Split::columns && name != "tok_embeddings.weight" ? 0 : 1;
  if (shape.size() != 2 || shape[width_axis] != sizes.dim || (has_keys && shape[0] != sizes.keys))
    refuse_to_guess(fmt::format("the shards of {} add up to {}, which params.json contradicts", name,
                                format_shape(shape)));
}

}  // namespace

Value join_llama(RankFiles& files, const ShardSet& set) {
  const auto name_of_rank = [&](std::int64_t rank) { return set.name.of_rank(rank); };
  files.read(1, name_of_rank);
  const std::optional<LlamaSizes> sizes = read_llama_sizes(files.folder());
  const std::int64_t count = sizes ? count_llama_ranks(files.roots().front(), *sizes) : 0;
  if (!set.is_split() && count <= 1) return {};
  if (!sizes)
    throw Error("it has no params.json with `dim` and `n_heads`, by which to check its shards",
                Hint{"put the model's own beside them"});
  if (count < std::ssize(set.files))
    refuse_to_guess(fmt::format("its {} shards do not go with the heads in params.json", set.files.size()));
  files.read(count, name_of_rank);

  Dict state;
  for_each_key(files.roots(), [&](const Value& key, const PerRank& values) {
    const std::string name = key_name(key);
    const std::vector<Tensor> parts = tensors_of(values, name);
    const Split split = llama_split(name, parts.front().shape, *sizes);
    const Tensor whole = join_parallel(parts, split, name);
    check_llama_shape(name, whole.shape, split, *sizes);
    state.entries.emplace_back(key, whole);
  });
  return make_ordered_dict(std::move(state));
}

}  // namespace ckpt
