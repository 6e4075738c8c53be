#include "shards/ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "container/parts.h"
#include "distributed/replicas.h"
#include "distributed/tiles.h"
#include "model/paths.h"
#include "model/views.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/containers.h"

namespace ckpt {

void RankFiles::read(std::int64_t count, const std::function<std::string(std::int64_t)>& name_of_rank) {
  constexpr std::int64_t most_ranks = 100'000;
  if (count < 1 || count > most_ranks)
    throw Error(fmt::format("it claims {} ranks, and the limits are 1 and 100,000", count));
  std::vector<std::string> absent;
  for (auto rank = std::ssize(names_); rank < count; ++rank) {
    names_.push_back(name_of_rank(rank));
    if (!folder_->has(names_.back())) absent.push_back(names_.back());
  }
  if (!absent.empty()) refuse_absent(absent);
  while (roots_.size() < names_.size()) {
    const InputFilePtr file = folder_->open(names_[roots_.size()]);
    const Checkpoint part = blaming(file->path(), [&] { return read_torch(file, options_); });
    add_part(whole_, part);
    roots_.push_back(part.root);
  }
}

void RankFiles::require_same(std::string_view label, const std::function<Value(const Value&)>& field) const {
  const Value first = field(roots_.front());
  for (std::size_t rank = 1; rank < roots_.size(); ++rank) {
    if (const Value own = field(roots_[rank]); !are_alike({first, own}))
      refuse(rank, fmt::format("its {} is {}, and that of {} is {}", label, repr(own, 60), names_.front(),
                               repr(first, 60)));
  }
}

void RankFiles::require_same(const std::string& path) const {
  require_same(last_part(path, "/"), [&](const Value& root) { return plain(root.at(path)); });
}

void RankFiles::refuse(std::size_t rank, const std::string& cause) const {
  throw Error(folder_->path() / names_[rank], cause, Hint{"the shards are not of one save"});
}

void RankFiles::warn(std::string_view code, std::string_view sentence) {
  whole_.source.warnings.push_back(coded(code, sentence));
}

void refuse_absent(const std::vector<std::string>& names) {
  throw Truncated(
      fmt::format("it lacks the {} {}", names.size() == 1 ? "shard" : "shards", list_some(names, 8)),
      Hint{"copy the files of every rank into one folder"});
}

void refuse_to_guess(const std::string& cause) {
  throw Error(cause, Hint{"join it with the code that trained it, or open its files one by one"});
}

PerRank each_at(const PerRank& values, std::string_view path) {
  PerRank found;
  found.reserve(values.size());
  for (const Value& value : values) found.push_back(value.at(path));
  return found;
}

std::vector<Tensor> tensors_of(const PerRank& values, const std::string& name) {
  std::vector<Tensor> tensors;
  for (const Value& value : values) {
    if (!value.tensor() || is_quantized(value.tensor()->dtype))
      refuse_to_guess(name + " is no plain tensor in every shard");
    tensors.push_back(*value.tensor());
  }
  return tensors;
}

void for_each_key(const PerRank& dicts, const std::function<void(const Value&, const PerRank&)>& visit) {
  const Hint hint{"the shards are not of one save"};
  std::unordered_map<std::string, PerRank> by_key;
  for (std::size_t rank = 0; rank < dicts.size(); ++rank) {
    if (!dicts[rank].fields()) throw Error(fmt::format("rank {} has no dict where one belongs", rank), hint);
    for (std::size_t index = 0; const auto& [key, value] : dicts[rank].fields()->entries) {
      const std::string name = key_name(key, index++);
      PerRank& values = by_key[name];
      if (values.size() != rank) throw Error(fmt::format("only some ranks have {}", name), hint);
      values.push_back(value);
    }
  }
  for (std::size_t index = 0; const auto& [key, value] : dicts.front().fields()->entries) {
    const std::string name = key_name(key, index++);
    if (by_key[name].size() != dicts.size()) throw Error(fmt::format("only some ranks have {}", name), hint);
    visit(key, by_key[name]);
  }
}

bool are_alike(const PerRank& values) {
  constexpr std::size_t longest = 16 << 20;
  const std::string first = repr(values.front(), longest);
  return std::all_of(values.begin() + 1, values.end(),
                     [&](const Value& value) { return repr(value, longest) == first; });
}

Value by_rank(PerRank values) {
  return values.size() == 1 ? values.front() : Dict{{"ranks", make_list(std::move(values))}};
}

bool is_by_rank(const Value& value) {
  return value.dict() && value.dict()->entries.size() == 1 && value["ranks"].sequence();
}

Tensor join_parallel(const std::vector<Tensor>& parts, Split split, const std::string& name) {
  if (split == Split::copied || parts.size() == 1) return join_replicas(parts, name);
  const Tensor& first = parts.front();
  const std::size_t axis = split == Split::columns ? 1 : 0;
  const std::int64_t halves = split == Split::gated_rows ? 2 : 1;
  if (first.shape.size() <= axis || first.shape[axis] % halves != 0)
    refuse_to_guess(fmt::format("{} cannot have been cut to {}", name, format_shape(first.shape)));
  Shape shape = first.shape;
  shape[axis] = static_cast<std::int64_t>(checked_multiply(first.shape[axis], parts.size()));
  const std::int64_t length = first.shape[axis] / halves;
  std::vector<Tile> tiles;
  for (std::int64_t half = 0; half < halves; ++half) {
    for (const Tensor& part : parts) {
      if (part.shape != first.shape || part.dtype != first.dtype)
        throw Error("the ranks' parts of " + name + " differ in shape or dtype",
                    Hint{"the shards are not of one save"});
      Shape offsets(shape.size());
      offsets[axis] = std::ssize(tiles) * length;
      tiles.push_back({std::move(offsets), halves == 1 ? part : rows_of(part, half * length, length)});
    }
  }
  return join_tiles(std::move(tiles), first.dtype, shape, name);
}

}  // namespace ckpt
