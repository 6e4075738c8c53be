#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "huggingface/huggingface.h"
#include "json_values.h"
#include "layout/inventory.h"
#include "models/exports.h"
#include "parts.h"
#include "safetensors/safetensors.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// True of the names of weights files, their shards and indexes, in any framework.
bool names_weights_file(std::string_view name) {
  return name.ends_with(".index.json") ||
         is_one_of(last_part(name, "."), {"safetensors", "bin", "pt", "pth", "ckpt", "h5", "msgpack", "onnx",
                                          "ot", "gguf", "tflite"});
}

/// Without the hidden ones. Sorted, so that the output does not depend on the file system.
std::vector<fs::path> entries_in(const fs::path& folder, fs::file_type type) {
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.status(ignored).type() == type && !entry.path().filename().string().starts_with('.'))
      paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> files_in(const fs::path& folder) { return entries_in(folder, fs::file_type::regular); }

std::optional<fs::path> weights_in(const Candidate& folder) {
  if (folder.file) return std::nullopt;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json", "diffusion_pytorch_model.safetensors",
                           "adapter_model.safetensors", "adapter_model.bin"}) {
    if (folder.is_folder_with(name)) return folder.path / name;
  }
  std::vector<fs::path> indexes = files_in(folder.path);
  std::erase_if(indexes, [](const fs::path& path) { return !path.string().ends_with(".index.json"); });
  return indexes.size() == 1 ? std::optional(indexes.front()) : std::nullopt;
}

void warn_of_other_weights(Checkpoint& checkpoint) {
  std::vector<std::string> others;
  for (const fs::path& file : files_in(checkpoint.source.path)) {
    const std::string name = file.filename().string();
    std::error_code ignored;
    if (names_weights_file(name) && std::ranges::count(checkpoint.source.files, file.lexically_normal(),
                                                       &fs::path::lexically_normal) == 0) {
      others.push_back(fmt::format("{} ({})", name, format_bytes(fs::file_size(file, ignored))));
    }
  }
  if (!others.empty())
    checkpoint.source.warnings.push_back("not read, counted or copied: " + list_some(others, 6));
}

/// transformers loads in the dtype that the config names, so that must follow a cast.
void update_declared_dtype(const Checkpoint& checkpoint, Dict& config) {
  const std::optional<DType> main =
      main_dtype(take_inventory(checkpoint), 2);  // it computes in no 8-bit type
  for (const char* key : {"torch_dtype", "dtype"}) {
    if (main && config.find(key)) config.set(key, name_of(*main));
  }
}

/// transformers ignores aliases. It restores only the word embeddings that its config ties, and would start
/// any other missing weight at random.
bool transformers_ties(const Value& config, std::string_view name) {
  const std::vector<std::string_view> parts = split(name, ".");
  return config["tie_word_embeddings"].boolean() != false && parts.size() >= 2 &&
         is_one_of(parts[parts.size() - 2],
                   {"lm_head", "embed_tokens", "decoder", "vocab_projector", "proj_out"});
}

/// Subfolders are only named: a trainer's output has whole checkpoints in them.
void copy_small_files(Rewrite& draft, std::vector<PlannedFile>& files) {
  const fs::path& folder = draft.checkpoint.source.path;
  std::vector<std::string> copied;
  for (const fs::path& file : files_in(folder)) {
    const std::string name = file.filename().string();
    if (names_weights_file(name) || name == "config.json") continue;
    files.push_back({name, {open_file(file)}});
    copied.push_back(name);
  }
  if (!copied.empty()) draft.notes.push_back(fmt::format("Copied {} along.", list_some(copied, 6)));

  std::vector<std::string> left;
  for (const fs::path& subfolder : entries_in(folder, fs::file_type::directory))
    left.push_back(subfolder.filename().string());
  if (!left.empty())
    draft.warnings.push_back("subfolders are not copied; copy any that the model needs: " +
                             list_some(left, 6));
}

}  // namespace

bool is_model_folder(const Candidate& candidate) { return weights_in(candidate).has_value(); }

Checkpoint read_model_folder(const Candidate& candidate, const ReadOptions& options) {
  const fs::path weights = weights_in(candidate).value();
  if (std::error_code ignored; fs::is_directory(weights, ignored))
    throw Error(weights, "it is a folder where a weights file should be");
  Checkpoint checkpoint = open_checkpoint(weights, options);
  Source& source = checkpoint.source;
  source.path = candidate.path;
  if (candidate.is_folder_with("config.json")) {
    const InputFile config(candidate.path / "config.json");
    add_part(checkpoint, config);
    if (!source.metadata.dict()) source.metadata = Dict();
    source.metadata.dict()->set("config", blaming(config.path(), [&] { return read_json(config); }));
    source.format = "huggingface";
  }
  warn_of_other_weights(checkpoint);
  return checkpoint;
}

std::uint64_t write_model_folder(WriteJob& job) {
  Checkpoint& checkpoint = job.draft.checkpoint;
  if (!checkpoint.source.metadata["config"].dict()) return export_to_huggingface(job);
  const Value config = *checkpoint.source.metadata["config"].dict();
  update_declared_dtype(checkpoint, *config.dict());
  checkpoint.source.metadata = *checkpoint.source.metadata.dict();
  checkpoint.source.metadata.dict()->erase("config");

  std::vector<PlannedFile> files = plan_safetensors(job, "model.safetensors", [&](std::string_view name) {
                                     return transformers_ties(config, name);
                                   }).all();
  files.push_back({"config.json", {make_storage(to_json(config, JsonStyle::indented))}});
  if (checkpoint.source.format == "huggingface") copy_small_files(job.draft, files);
  return write_folder(files, job);
}

}  // namespace ckpt
