#include "checkpoints/saved_run.h"

#include "ckpt/error.h"
#include "converters/formats.h"
#include "converters/models.h"
#include "host/messages.h"
#include "tokenizers/vocabulary.h"

namespace ckpt::train {
namespace {

std::optional<double> only_value(const Tensor& tensor) {
  if (tensor.element_count() != 1 || !is_floating(tensor.dtype)) return std::nullopt;
  double value = 0;
  cast(tensor, DType::float64).read(0, as_writable_bytes(std::span(&value, 1)));
  return value;
}

/// A Hugging Face model takes fairseq's names and settings.
Checkpoint open_as_fairseq(const std::filesystem::path& path) {
  Rewrite draft{open_checkpoint(path)};
  if (draft.checkpoint.source.metadata.at("config/model_type").text())
    draft = blaming(path, [&] { return to_fairseq(std::move(draft)); });
  for (const std::string& warning : draft.checkpoint.source.warnings) warn("{}: {}", path.string(), warning);
  for (const std::string& warning : draft.warnings) note("{}: {}", path.string(), warning);
  return std::move(draft.checkpoint);
}

}  // namespace

StoredWeights StoredWeights::from(const Value& state_dict, std::filesystem::path file) {
  StoredWeights weights{std::move(file)};
  if (const Dict* fields = state_dict.fields())
    for (const auto& [name, value] : fields->entries)
      if (name.text() && value.tensor()) weights.tensors.emplace(*name.text(), *value.tensor());
  return weights;
}

std::optional<double> StoredWeights::scalar(const std::string& name) const {
  return tensors.contains(name) ? only_value(tensors.at(name)) : std::nullopt;
}

SavedRun open_saved_run(const std::filesystem::path& path, const LoadOptions& options) {
  SavedRun run{open_as_fairseq(path)};
  run.settings = blaming(path, [&] { return model_settings(run.root()); });
  for (const auto& [key, value] : options.overrides.entries) run.settings.set(*key.text(), value);
  run.weights = StoredWeights::from(run.root()["model"].is_none() ? run.root() : run.root()["model"], path);
  run.weights.text = run.root()[text_key];
  if (run.weights.text.dict()) run.settings.set(text_key, run.weights.text);
  if (run.weights.tensors.empty())
    throw Error(path, "it has no weights under 'model' or at its top; `ckpt inspect` shows what it holds");
  return run;
}

void report_idle_overrides(const LoadOptions& load, std::initializer_list<const Options*> readers) {
  for (const auto& entry : load.overrides.entries) {
    const std::string_view key = *entry.first.text();
    const auto reads = [&](const Options* options) {
      return !options->stored().file.empty() && options->settings().find(key) != nullptr;
    };
    if (std::ranges::none_of(readers, reads)) warn("--model-overrides: '{}' has no effect here", key);
  }
}

std::optional<double> number_in(const Value& value) {
  return value.tensor() ? only_value(*value.tensor()) : value.number();
}

}  // namespace ckpt::train
