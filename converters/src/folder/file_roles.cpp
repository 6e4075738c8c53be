#include "folder/file_roles.h"

#include <algorithm>

#include "layout/framework.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool matches_any(std::string_view globs, const std::string& name) {
  return std::ranges::any_of(split(globs, " "),
                             [&](std::string_view glob) { return matches_glob(std::string(glob), name); });
}

bool has_subfolder(const std::string& name, std::initializer_list<std::string_view> subfolders) {
  const std::vector<std::string_view> parts = split(name, "/");
  return std::any_of(parts.begin(), parts.end() - 1,
                     [&](std::string_view part) { return is_one_of(part, subfolders); });
}

}  // namespace

FileRole role_by_name(const std::string& name) {
  const std::string base(last_part(name, "/"));
  if (name.starts_with('.') || contains(name, "/.") || has_subfolder(name, {"__pycache__"}))
    return FileRole::hidden;
  if (has_subfolder(name, {"wandb", "runs", "logs", "lightning_logs", "mlruns", "tensorboard"}) ||
      matches_any("*.log events.out.tfevents.* nohup.out slurm-*.out", base))
    return FileRole::log;
  if (matches_glob("checkpoint-[0-9]*/*", name)) return FileRole::checkpoint;
  for (const Framework& framework : all_frameworks()) {
    if (matches_any(framework.optimizer_files, name)) return FileRole::optimizer;
    if (matches_any(framework.state_files, name)) return FileRole::state;
  }
  if (matches_any("tokenizer* vocab* merges.txt special_tokens_map.json added_tokens.json chat_template.* "
                  "*.model *.spm *.tiktoken *vocab*.json *vocab.txt dict.*txt bpe.codes bpecodes",
                  base))
    return FileRole::tokenizer;
  const bool is_settings =
      is_one_of(last_part(base, "."), {"json", "yaml", "yml"}) && !base.ends_with(".index.json");
  return is_settings || base == "training_args.bin" ? FileRole::settings : FileRole::other;
}

bool may_hold_tensors(std::string_view name) {
  return name.ends_with(".index.json") ||
         is_one_of(last_part(name, "."), {"safetensors", "bin", "pt", "pth", "ckpt", "th", "pkl", "h5",
                                          "hdf5", "keras", "npz", "npy", "gguf"});
}

bool names_variant(const std::string& name) {
  if (has_subfolder(name, {"onnx", "openvino", "coreml", "original"})) return true;
  return matches_any(
      "*.onnx *.onnx_data *.gguf *.tflite *.mlmodel openvino_model* consolidated*.safetensors "
      "consolidated*.pth *model.*.safetensors *model.*.bin *model.*.index.*.json "
      "shard-[0-9]*-model-*.safetensors",
      std::string(last_part(name, "/")));
}

std::vector<std::vector<std::string>> weights_file_names() {
  std::vector<std::vector<std::string>> all;
  for (const Framework& framework : all_frameworks()) {
    if (framework.weights_files.empty()) continue;
    std::vector<std::string>& names = all.emplace_back();
    for (const std::string_view name : split(framework.weights_files, " ")) {
      names.emplace_back(name);
      names.push_back(std::string(name) + ".index.json");
    }
  }
  // Where a folder has both, a model comes before an adapter or a part of a pipeline.
  std::ranges::stable_partition(all, [](const auto& names) { return names.front() == "model.safetensors"; });
  return all;
}

}  // namespace ckpt
