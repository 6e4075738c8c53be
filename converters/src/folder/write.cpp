#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ckpt/warning.h"
#include "container/json_values.h"
#include "folder/file_roles.h"
#include "folder/folder.h"
#include "gguf/gguf.h"
#include "layout/folder_inventory.h"
#include "layout/recognise.h"
#include "layout/tied_names.h"
#include "model/views.h"
#include "models/exports.h"
#include "rewrite/compact.h"
#include "rewrite/folder_files.h"
#include "safetensors/safetensors.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using Files = std::vector<PlannedFile>;

/// The tied names that the model's loader ties again, and so need not be stored.
std::set<std::string, std::less<>> restored_names(const Checkpoint& checkpoint) {
  const Inventory inventory = take_inventory(checkpoint);
  std::map<ViewKey, std::vector<std::string_view>> groups;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.is_weight()) groups[view_key(named.tensor())].push_back(named.name);
  }
  std::set<std::string, std::less<>> restored;
  for (const auto& [view, names] : groups) {
    if (names.size() < 2) continue;
    const std::vector<bool> flags = restored_by_loader(checkpoint, *inventory.layout.framework, names);
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (flags[index]) restored.emplace(names[index]);
    }
  }
  return restored;
}

PlannedFile plan_torch_file(std::string name, const Value& root, Progress& progress) {
  return {.name = std::move(name),
          .write = [root,
                    &progress](const std::filesystem::path& path) { write_torch(root, path, {}, progress); },
          .written_bytes = write_torch(root, "", {.dry_run = true})};
}

/// A name that is new goes with the one before it.
Files plan_torch_shards(const Value& root, const std::string& name, const Value& index, Progress& progress) {
  std::map<std::string, std::string> homes;
  for_each_member(index["weight_map"],
                  [&](const std::string& key, const Value& shard) { homes[key] = *shard.text(); });
  std::map<std::string, Dict> shards;
  Dict weight_map;
  std::string shard = homes.empty() ? "pytorch_model-00001-of-00001.bin" : homes.begin()->second;
  for_each_member(root, [&](const std::string& key, const Value& value) {
    if (const auto home = homes.find(key); home != homes.end()) shard = home->second;
    shards[shard].entries.emplace_back(key, value);
    weight_map.entries.emplace_back(key, shard);
  });
  Files files;
  for (auto& [shard_name, tensors] : shards)
    files.push_back(plan_torch_file(shard_name, make_ordered_dict(std::move(tensors)), progress));
  files.push_back(plan_index(name, std::move(weight_map), data_size(root).plain, index));
  return files;
}

/// What the first loader that would take `name` prefers to it.
std::string safetensors_name_for(const std::string& name) {
  for (const std::vector<std::string>& names : weights_file_names()) {
    if (std::ranges::count(names, name) > 0 && names.front().ends_with(".safetensors")) return names.front();
  }
  return "model.safetensors";
}

class TreePlanner {
 public:
  explicit TreePlanner(WriteJob& job) : job_(job), source_(job.draft.checkpoint.source) {}

  Files files;
  /// Of the files that a rewrite in place leaves alone.
  std::uint64_t untouched_bytes = 0;

  void run() {
    const std::vector<FolderFile> folder = source_.folder;
    if (folder.empty()) add_weights({.name = "model.safetensors", .is_main = true});
    for (const FolderFile& file : folder) {
      if (file.is_main || (file.is_changed && file.checkpoint)) add_weights(file);
    }
    for (const auto& [name, config] : configs_) {
      const auto stored = std::ranges::find(folder, name, &FolderFile::name);
      if (stored != folder.end() &&
          to_json(stored->json, JsonStyle::compact) == to_json(config, JsonStyle::compact))
        continue;
      files.push_back({name, {make_storage(to_json(config, JsonStyle::indented))}});
      planned_.insert(name);
    }
    for (const FolderFile& file : folder) {
      if (planned_.contains(file.index.empty() ? file.name : file.index)) {
        if (std::ranges::count(files, file.name, &PlannedFile::name) == 0)
          job_.draft.dropped_files.push_back(file.name);
      } else if (job_.options.in_place && !file.is_changed) {
        untouched_bytes += file.size();
      } else {
        files.push_back({file.name, {file.contents}});
      }
    }
  }

 private:
  void add_weights(const FolderFile& file) {
    const std::string subfolder = file.name.substr(0, file.name.rfind('/') + 1);
    const std::string name = file.name.substr(subfolder.size());
    Rewrite part{file.is_main ? job_.draft.checkpoint : *file.checkpoint};
    const Checkpoint with_config = part.checkpoint;
    if (Value& metadata = part.checkpoint.source.metadata; metadata["config"].dict()) {
      configs_.emplace(subfolder + "config.json", metadata["config"]);
      metadata = *metadata.dict();
      metadata.dict()->erase("config");
    }
    const bool is_torch = file.checkpoint && file.checkpoint->source.format.starts_with("torch-");
    const bool converts = file.is_main && (!job_.options.format.empty() || job_.options.max_shard_bytes);
    Files planned;
    if (is_torch && !converts) {
      planned = file.json.dict() ? plan_torch_shards(part.checkpoint.root, name, file.json, job_.progress)
                                 : Files{plan_torch_file(name, part.checkpoint.root, job_.progress)};
    } else {
      const bool is_named_so = !is_torch && contains(name, ".safetensors");
      const std::string whole =
          is_named_so ? name.substr(0, name.rfind(".index.json")) : safetensors_name_for(name);
      planned = plan_as_safetensors(part, with_config, whole, file);
    }
    for (PlannedFile& each : planned) {
      each.name.insert(0, subfolder);
      files.push_back(std::move(each));
    }
    planned_.insert(file.name);
  }

  Files plan_as_safetensors(Rewrite& part, const Checkpoint& with_config, const std::string& name,
                            const FolderFile& file) {
    SaveOptions options = job_.options;
    if (!file.is_main) options = {.copy_tied = options.copy_tied};
    WriteJob job{part, job_.path, options, job_.progress};
    // Where no framework is known, names that the file had tied stay so, as in any safetensors file.
    const bool stores_any_once = job_.draft.wants_aliases || !framework_of(with_config).tied_as;
    const auto restored =
        stores_any_once ? std::set<std::string, std::less<>>() : restored_names(with_config);
    const AliasRule rule = [&](std::string_view tied) { return restored.contains(tied); };
    const Files planned = plan_safetensors(job, name, stores_any_once ? AliasRule() : rule, file.json).all();
    Rewrite& draft = job_.draft;
    draft.steps.insert(draft.steps.end(), part.steps.begin(), part.steps.end());
    draft.notes.insert(draft.notes.end(), part.notes.begin(), part.notes.end());
    draft.warnings.insert(draft.warnings.end(), part.warnings.begin(), part.warnings.end());
    return planned;
  }

  WriteJob& job_;
  const Source& source_;
  std::map<std::string, Value> configs_;
  std::set<std::string> planned_;
};

/// A release carries nothing by accident.
void leave_behind(Rewrite& draft) {
  const auto links =
      drop_files(draft, "files", [](const FolderFile& file) { return file.role == FileRole::link; });
  if (!links.empty())
    draft.warnings.push_back(coded(
        "left_out",
        "these are links out of the folder, or to no file, and are left behind: " + list_some(links, 12)));
  const auto names = drop_files(draft, "files", [](const FolderFile& file) {
    return file.role == FileRole::hidden || file.role == FileRole::log || file.role == FileRole::checkpoint;
  });
  if (!names.empty())
    draft.notes.push_back(
        fmt::format("Left behind, as hidden files, logs or earlier saves: {}.", list_some(names, 12)));
}

}  // namespace

void refuse_broken_folder(const Source& source) {
  for (const FolderFile& file : source.folder) {
    if (file.is_outside) {
      throw Error(source.path / file.name, "it is a link out of the folder, and an output follows none",
                  Hint{"name the file that it leads to, or copy the folder with `cp -rL`"});
    }
    if (file.failure && file.role == FileRole::weights) std::rethrow_exception(file.failure);
  }
}

void leave_other_files(Rewrite& draft, bool warns) {
  const Source& source = draft.checkpoint.source;
  std::vector<std::string> weights;
  for (const FolderFile& file : source.folder) {
    if (file.role == FileRole::weights && file.checkpoint && !file.is_main) weights.push_back(file.name);
  }
  if (!weights.empty()) {
    throw Error(source.path, "this output has no place for the weights in " + list_some(weights),
                Hint{"write a folder, or name one of its files"});
  }
  // Writers that map the model still find the tokenizer among the draft's files.
  Rewrite rest{draft.checkpoint};
  std::vector<std::string> names =
      drop_files(rest, "optimizer", [](const FolderFile& file) { return file.role == FileRole::optimizer; });
  const auto others =
      drop_files(rest, "files", [](const FolderFile& file) { return file.name != "config.json"; });
  names.insert(names.end(), others.begin(), others.end());
  draft.steps.insert(draft.steps.end(), rest.steps.begin(), rest.steps.end());
  if (warns && is_model_tree(source) && !names.empty())
    draft.warnings.push_back(coded(
        "left_out", "one file has no place for the folder's other files; left out: " + list_some(names, 12)));
}

std::uint64_t write_model_folder(WriteJob& job) {
  const Checkpoint& checkpoint = job.draft.checkpoint;
  if (is_gguf_model(checkpoint)) return export_gguf_to_huggingface(job);
  const bool keeps_layout =
      is_model_tree(checkpoint.source) && (job.options.format.empty() || !framework_of(checkpoint).flags);
  if (!keeps_layout && !checkpoint.source.metadata["config"].dict()) {
    leave_other_files(job.draft, false);
    return export_to_huggingface(job);
  }
  if (!job.options.in_place) leave_behind(job.draft);
  for (const FolderFile& file : checkpoint.source.folder) {
    // A copy of a damaged file would pass for a good one.
    if (file.failure && (!file.contents || file.role == FileRole::optimizer || file.role == FileRole::state))
      std::rethrow_exception(file.failure);
  }
  if (!main_file(checkpoint.source) && !checkpoint.source.folder.empty() && job.options.max_shard_bytes)
    throw Error("--max-shard-size splits a folder's main weights, and this one has several parts instead",
                Hint{"give it one part's folder"});
  TreePlanner planner(job);
  planner.run();
  return planner.untouched_bytes + write_folder(std::move(planner.files), job, job.draft.dropped_files);
}

}  // namespace ckpt
