#include <algorithm>

#include "ckpt/warning.h"
#include "container/parts.h"
#include "distributed/distributed.h"
#include "folder/file_roles.h"
#include "folder/folder.h"
#include "shards/joins.h"
#include "shards/locate.h"
#include "shards/shards.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::string format_of(const ShardPlace& place) {
  if (!place.model) return "megatron";
  switch (place.model->name.scheme) {
    case ShardScheme::fairscale: return "fairscale";
    case ShardScheme::dtensor: return "dtensor";
    case ShardScheme::llama: return "llama";
    case ShardScheme::safetensors: break;
  }
  return "dcp";
}

Value join_model(const ShardPlace& place, const ReadOptions& options, Checkpoint& whole) {
  RankFiles files(place.folder, options, whole);
  if (!place.model) return join_megatron(files);
  const ShardSet& set = *place.model;
  if (set.name.scheme == ShardScheme::fairscale) return join_fairscale(files, set);
  if (set.name.scheme == ShardScheme::llama) return join_llama(files, set);
  whole.source.metadata = config_beside(*place.folder);
  if (set.name.scheme == ShardScheme::safetensors) return join_safetensors(place.folder, set, whole);
  Value root = join_rank_trees(files, set);
  if (is_by_rank(root) || root.is_none())
    refuse_to_guess("its files hold plain tensors, which do not say how they were split");
  return root;
}

/// State beside the weights is a checkpoint of its own, under the first of its files. The model can do
/// without it, so damage there is no error yet.
void add_state(Checkpoint& whole, const std::vector<std::string>& names, FileRole role,
               const std::function<Checkpoint()>& read) {
  Source& source = whole.source;
  FolderFile* first = nullptr;
  for (FolderFile& file : source.folder) {
    if (!file.contents || !std::ranges::binary_search(names, file.name)) continue;
    file.role = role;
    if (first) file.index = first->name;
    if (!first) first = &file;
  }
  if (!first) return;
  try {
    first->checkpoint = std::make_shared<Checkpoint>(blaming(source.path / first->name, read));
    source.imports.insert(first->checkpoint->source.imports.begin(), first->checkpoint->source.imports.end());
  } catch (const Error& error) {
    first->failure = std::current_exception();
    source.warnings.push_back(coded("unread", std::string("not read: ") + error.what()));
  }
}

void add_files_beside(Checkpoint& whole, const Candidate& candidate, const ShardPlace& place,
                      const ReadOptions& options) {
  Source& source = whole.source;
  add_other_files(whole, {.path = candidate.folder->path(), .folder = candidate.folder});
  for (const ShardSet& set : place.beside) {
    std::vector<std::string> names = set.files;
    for (std::string& name : names) name.insert(0, place.prefix);
    add_state(whole, names, set.name.set == "optim.pt" ? FileRole::optimizer : FileRole::state, [&] {
      Checkpoint state = checkpoint_of_parts(place.folder->path() / set.name.set, source.format);
      RankFiles files(place.folder, options, state);
      state.root = join_rank_trees(files, set);
      return state;
    });
  }
  const std::string save = place.prefix.substr(0, place.prefix.rfind("actor/"));
  std::vector<std::string> unread;
  for (FolderFile& file : source.folder) {
    if (file.is_main || !file.contents) continue;
    source.files.push_back(candidate.folder->path() / file.name);
    if (!file.name.starts_with(save)) {
      if (contains(file.name, "/") && file.role == FileRole::other) file.role = FileRole::checkpoint;
    } else if (file.name == save + "data.pt" || file.name == place.prefix + "fsdp_config.json") {
      file.role = FileRole::state;
    } else if (!place.model && file.name.ends_with("/distrib_optim.pt")) {
      add_state(whole, {file.name}, FileRole::optimizer,
                [&] { return open_checkpoint(candidate_in(candidate.folder, file.name), options); });
    } else if (file.role == FileRole::other && may_hold_tensors(file.name)) {
      unread.push_back(file.name);
    }
  }
  if (!unread.empty())
    source.warnings.push_back(
        coded("unread", "not read, since they are no part of this model: " + list_some(unread)));
}

}  // namespace

Checkpoint read_shard_folder(const Candidate& candidate, const ReadOptions& options) {
  const std::optional<ShardPlace> place = locate_shards(candidate);
  if (!place) throw Error("it changed while it was being read", Hint{"try again"});
  Checkpoint whole = checkpoint_of_parts(candidate.path, format_of(*place));
  whole.root = join_model(*place, options, whole);
  if (whole.root.is_none()) return read_model_folder(candidate, options);
  add_files_beside(whole, candidate, *place, options);
  return whole;
}

bool is_joined(const Source& source) {
  return is_one_of(source.format, {"fairscale", "dtensor", "megatron", "llama", "dcp", "deepspeed"});
}

bool holds_shards(const Source& source) {
  return is_joined(source) || std::ranges::any_of(source.folder, [](const FolderFile& file) {
           const std::filesystem::path path = file.name;
           const std::optional<ShardName> shard = parse_shard_name(path.filename().string());
           const std::string folder = path.parent_path().filename().string();
           const bool is_later_rank =
               shard ? shard->rank > 0 : names_megatron_rank(folder) && folder != "mp_rank_00";
           return file.role == FileRole::weights && is_later_rank;
         });
}

}  // namespace ckpt
