#include "shards/locate.h"

#include <fmt/format.h>

#include <algorithm>

#include "shards/shards.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::optional<ShardPlace> shards_directly_in(const InputFolderPtr& folder, const std::string& prefix) {
  const std::vector<std::string> names = folder->list();
  ShardPlace place{folder, prefix};
  // NeMo names its folders alike, and its files otherwise.
  const auto is_megatrons = [&](const std::string& name) {
    return names_megatron_rank(name) &&
           (folder->has(name + "/model_optim_rng.pt") || folder->has(name + "/model_rng.pt"));
  };
  if (std::ranges::any_of(names, is_megatrons)) return place;
  std::vector<ShardSet> sets = find_shard_sets(names);
  for (ShardSet& set : sets) {
    const bool is_model = set.is_model() || sets.size() == 1;
    if (is_model && place.model) return std::nullopt;
    is_model ? place.model.emplace(std::move(set)) : place.beside.emplace_back(std::move(set));
  }
  return place.model ? std::optional(std::move(place)) : std::nullopt;
}

std::optional<ShardSet> split_set_named(const InputFolder& folder, const std::string& name) {
  try {
    for (ShardSet& set : find_shard_sets(folder.list())) {
      if (set.name.set == name && set.is_split()) return std::move(set);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a folder that cannot be listed shows no set
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> tracked_save(const InputFolder& folder) {
  const std::string tracker = "latest_checkpointed_iteration.txt";
  if (folder.kind_of(tracker) != InputFolder::Kind::file) return std::nullopt;
  const std::string text = folder.open(tracker)->head(32);
  const std::string_view word = split(text, " \r\n").front();
  const std::int64_t step = parse_integer(word).value_or(-1);
  for (const std::string& name : {word == "release" ? "release" : fmt::format("iter_{:07}", step),
                                  fmt::format("global_step_{}", step)}) {
    if (folder.kind_of(name) == InputFolder::Kind::folder) return name;
  }
  return std::nullopt;
}

std::optional<ShardPlace> locate_shards(const Candidate& candidate) {
  if (candidate.file) return std::nullopt;
  InputFolderPtr folder = candidate.folder;
  std::string prefix;
  // verl keeps the policy in `actor`, beside any critic.
  for (const std::string& step : {tracked_save(*folder).value_or(""), std::string("actor")}) {
    if (auto place = shards_directly_in(folder, prefix)) return place;
    if (step.empty() || folder->kind_of(step) != InputFolder::Kind::folder) continue;
    folder = folder->subfolder(step);
    prefix += step + '/';
  }
  return prefix.ends_with("actor/") ? shards_directly_in(folder, prefix) : std::nullopt;
}

bool is_shard_folder(const Candidate& candidate) { return locate_shards(candidate).has_value(); }

std::optional<Candidate> candidate_of_shards(const std::filesystem::path& path) {
  const InputFolderPtr folder = open_folder(path.parent_path());
  const std::string name = path.filename().string();
  const std::optional<ShardSet> set = folder->has(name) ? std::nullopt : split_set_named(*folder, name);
  if (!set) return std::nullopt;
  std::map<std::string, StoragePtr> files;
  for (const std::string& file : set->files) files.emplace(file, folder->open(file));
  if (set->name.scheme == ShardScheme::llama && folder->has("params.json"))
    files.emplace("params.json", folder->open("params.json"));
  return Candidate{.path = path, .folder = folder_of_files(folder->path(), std::move(files))};
}

std::optional<std::filesystem::path> set_around(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return std::nullopt;
  const std::filesystem::path real = std::filesystem::weakly_canonical(path, ignored);
  for (const std::filesystem::path& rank : {real, real.parent_path()}) {
    if (names_megatron_rank(rank.filename().string()) &&
        std::ranges::count_if(open_folder(rank.parent_path())->list(), names_megatron_rank) > 1)
      return rank.parent_path();
  }
  for (const std::filesystem::path& file : {path, real}) {
    const std::optional<ShardName> name = parse_shard_name(file.filename().string());
    const auto set = name ? split_set_named(*open_folder(file.parent_path()), name->set) : std::nullopt;
    if (set && set->files.size() > 1) return file.parent_path() / name->set;
  }
  return std::nullopt;
}

}  // namespace ckpt
