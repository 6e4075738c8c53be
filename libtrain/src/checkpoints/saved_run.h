#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "ckpt/checkpoint.h"
#include "options/option_group.h"

namespace ckpt::train {

/// A state dict whose values are still in their file.
struct StoredWeights {
  static constexpr std::int32_t new_row = -1;

  std::filesystem::path file;
  std::map<std::string, Tensor> tensors;
  /// The vocabularies that the embeddings have rows for, if the checkpoint holds them.
  Value text;
  /// For the tensors of another vocabulary than the model's: the stored row for each of the model's.
  std::map<std::string, std::vector<std::int32_t>> rows;
  /// The parameters that are not to be taken from it, each by its first name.
  std::set<std::string> fresh;

  /// The tensors among the fields of `state_dict`.
  static StoredWeights from(const Value& state_dict, std::filesystem::path file);
  /// The value of a tensor of one element.
  std::optional<double> scalar(const std::string& name) const;
};

/// A checkpoint in fairseq's layout, of any generation, a bare state dict, or a Hugging Face folder.
struct SavedRun {
  Checkpoint checkpoint;
  /// Flat, by the names of the flags. The vocabularies are among them, under `text_key`.
  Dict settings;
  StoredWeights weights;

  const std::filesystem::path& path() const { return weights.file; }
  const Value& root() const { return checkpoint.root; }
};

/// How a command departs from the checkpoints that it reads.
struct LoadOptions {
  OptionGroup in;
  Dict overrides = in.dict("model-overrides", "replaces stored settings, as in \"{'dropout': 0.2}\"");
  bool resizes_embeddings =
      in.flag("resize-embeddings", "trim or pad the checkpoint's embeddings to the size of the dictionary");
};

/// Reads no weight yet.
SavedRun open_saved_run(const std::filesystem::path& path, const LoadOptions& options);

/// Warns of each of --model-overrides that no option has taken, and that therefore changes nothing.
void report_idle_overrides(const LoadOptions& load, std::initializer_list<const Options*> readers);

/// A number, or the value of a tensor of one element: fairseq stores some as either.
std::optional<double> number_in(const Value& value);

}  // namespace ckpt::train
