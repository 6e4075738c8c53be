#include <algorithm>

#include "ckpt/warning.h"
#include "container/flat_weights.h"
#include "container/json_values.h"
#include "folder/file_roles.h"
#include "layout/model_home.h"
#include "layout/recognise.h"
#include "rewrite/folder_files.h"
#include "shards/ranks.h"
#include "shards/shards.h"
#include "support/strings.h"

namespace ckpt {
namespace {

void report_split_state(Rewrite& draft, const Writer& writer) {
  std::vector<std::string> split;
  for_each_member(draft.checkpoint.root, [&](const std::string& key, const Value& value) {
    if (is_by_rank(value) && holds_tensors(value) && names_optimizer(key)) split.push_back(key);
  });
  if (!split.empty() && !writer.weights_only)
    draft.warnings.push_back(
        coded("cannot_resume",
              "the ranks' parts of " + list_some(split) +
                  " are not joined, so training cannot resume from them; `ckpt strip` drops them"));
  const bool has_state = std::ranges::any_of(
      draft.checkpoint.source.folder, [](const FolderFile& file) { return file.checkpoint || file.failure; });
  const std::vector<std::string> names = drop_files(draft, "optimizer", [](const FolderFile& file) {
    return file.role == FileRole::optimizer || file.role == FileRole::state;
  });
  if (has_state && !names.empty())
    draft.warnings.push_back(
        coded("left_out",
              "the joined model has no place for the ranks' training state; left out: " + list_some(names)));
}

void keep_weights_only(Rewrite& draft) {
  Dict weights;
  for (auto& [name, tensor] : flatten_weights(draft, "a model's folder"))
    weights.entries.emplace_back(std::move(name), std::move(tensor));
  draft.checkpoint.root = make_ordered_dict(std::move(weights));
}

/// transformers would find none of its names, and start from random weights.
void refuse_peft_wrapper(const Value& weights) {
  for_each_member(weights, [](const std::string& name, const Value&) {
    if (name.starts_with("base_model.model."))
      throw Error(
          "it is a model inside PEFT's wrapper, whose names transformers does not load",
          Hint{"get its base with `ckpt edit --drop '*.lora_*' --rename 'base_model.model.=' --rename "
               "'base_layer.='`, and `ckpt merge` its adapter into that"});
  });
}

/// The model's own files, as they would lie around one file of weights.
void show_as_model_folder(Rewrite& draft, const std::string& home) {
  Source& source = draft.checkpoint.source;
  const std::vector<std::string> left = drop_files(draft, "files", [&](const FolderFile& file) {
    // The checksums in Meta's list are those of the shards.
    return !file.name.starts_with(home) || !file.contents || may_hold_tensors(file.name) ||
           file.name.ends_with("checklist.chk");
  });
  if (!left.empty()) draft.notes.push_back("Left behind " + list_some(left, 8) + '.');
  std::erase_if(source.folder, [](const FolderFile& file) { return file.is_main; });
  for (FolderFile& file : source.folder) {
    file.name.erase(0, home.size());
    if (file.name == "config.json") file.json = read_json(*file.contents);
  }
  const bool is_llama = source.format == "llama";
  const Checkpoint weights{.source = {.format = is_llama ? "torch-zip" : "safetensors"}};
  source.folder.push_back({.name = is_llama ? "consolidated.00.pth" : "model.safetensors",
                           .role = FileRole::weights,
                           .checkpoint = std::make_shared<Checkpoint>(weights),
                           .is_main = true});
  std::ranges::sort(source.folder, {}, &FolderFile::name);
  source.format = source.metadata["config"].dict() ? "huggingface" : "folder";
}

}  // namespace

void prepare_joined(WriteJob& job, const Writer& writer) {
  const Source& source = job.draft.checkpoint.source;
  if (!is_joined(source)) return;
  report_split_state(job.draft, writer);
  // Meta's names are not those of transformers, so its folder is none of Hugging Face's.
  const bool is_misnamed = source.format == "llama" && !job.options.format.empty();
  const std::optional<std::string> home = home_of_model(source);
  if (!home || is_misnamed) return;
  const bool is_for_loader = writer.mirrors_folder || writer.maps_model;
  if (!is_state_dict(job.draft.checkpoint.root)) {
    if (!is_for_loader) return;
    keep_weights_only(job.draft);
  }
  if (is_for_loader) refuse_peft_wrapper(job.draft.checkpoint.root);
  show_as_model_folder(job.draft, *home);
}

}  // namespace ckpt
