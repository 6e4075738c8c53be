#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "converters/models.h"
#include "ggml/encoded.h"
#include "gguf/gguf.h"
#include "gguf/importance.h"
#include "gguf/mixes.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::gguf {
namespace {

/// The names of the weights that the globs match, under either side's name.
std::set<std::string> kept_weights(const Model& model, const std::vector<std::string>& globs) {
  std::set<std::string> kept;
  for (const std::string& glob : globs) {
    bool is_idle = true;
    for (const Weight& weight : model.weights) {
      const std::string prefixed = std::string(model.family.prefix) + weight.transformers;
      if (!matches_glob(glob, weight.gguf) && !matches_glob(glob, weight.transformers) &&
          !matches_glob(glob, prefixed))
        continue;
      kept.insert(weight.gguf);
      is_idle = false;
    }
    if (is_idle)
      throw Error(fmt::format("--keep {} matches no weight", shell_quote(glob)),
                  Hint{"`ckpt inspect --tensors` lists them"});
  }
  return kept;
}

ImportanceMatrix importance_for(const Model& model, const std::filesystem::path& path, Rewrite& draft) {
  ImportanceMatrix importance = read_importance_matrix(path);
  std::map<std::string_view, std::int64_t> columns;
  std::vector<std::string> lacking;
  for (const Weight& weight : model.weights) {
    columns[weight.gguf] = weight.shape.back();
    // llama-imatrix measures the layers alone, unless it is asked for more.
    if (weight.shape.size() == 2 && weight.gguf.starts_with("blk.") && !importance.contains(weight.gguf))
      lacking.push_back(weight.gguf);
  }
  for (const auto& [name, entry] : importance) {
    const auto found = columns.find(name);
    if (found == columns.end() || found->second != std::ssize(entry))
      throw Error(path, fmt::format("it is for another model: this one has no {} with {}", name,
                                    format_count(entry.size(), "column")));
  }
  if (!lacking.empty())
    draft.warnings.push_back(
        coded("no_effect", "the importance matrix has nothing for " + list_some(lacking)));
  Dict& metadata = *draft.checkpoint.source.metadata.dict();
  metadata.set("quantize.imatrix.file", path.filename().string());
  metadata.set("quantize.imatrix.entries_count", importance.size());
  return importance;
}

void refuse_unless_floating(const Weight& weight) {
  const TensorRecord& record = *weight.value.record();
  if (!record.encoding.empty()) {
    throw Error(fmt::format("{} is {} already, and quantizing it again would add error to error", weight.gguf,
                            record.encoding),
                Hint{"start from the original, or run `ckpt cast --dequantize` first"});
  }
  if (!is_floating(record.tensor.dtype))
    throw Error(fmt::format("{} is {}, where a weight should be", weight.gguf, name_of(record.tensor.dtype)));
}

}  // namespace

Quantization quantize_to_mix(Rewrite draft, const Mix& mix, const QuantizeOptions& options) {
  if (!is_gguf_model(draft.checkpoint)) draft = to_gguf(std::move(draft));
  const Model model = Model::of(draft.checkpoint);
  // The keys are still those of the checkpoint that the draft was made from.
  Value& metadata = draft.checkpoint.source.metadata;
  metadata = *metadata.dict();
  const std::set<std::string> kept = kept_weights(model, options.keep);
  ImportanceMatrix importance;
  if (!options.importance_matrix.empty())
    importance = importance_for(model, options.importance_matrix, draft);
  const bool has_importance = !importance.empty();

  Quantization result{.type = std::string(mix.name)};
  std::vector<std::string> misfits;
  bool uses_importance = false;
  for (const Weight& weight : model.weights) {
    if (needs_float32(weight.gguf, weight.shape)) continue;
    refuse_unless_floating(weight);
    const ggml::BlockType* type = choose_type(mix, model, weight, has_importance);
    if (kept.contains(weight.gguf) || !type) {
      (kept.contains(weight.gguf) ? result.kept : misfits).push_back(weight.gguf);
      continue;
    }
    TensorRecord& record = *weight.value.record();
    const std::uint64_t before = record.tensor.byte_count();
    const auto meter = std::make_shared<ErrorMeter>(record.tensor.element_count());
    uses_importance = uses_importance || (importance.contains(weight.gguf) && type->name != "Q8_0");
    record = ggml::encoded(record.tensor, *type, std::move(importance[weight.gguf]), meter, weight.gguf);
    result.tensors.push_back({weight.gguf, record.encoding, weight.shape, record.tensor.byte_count(), meter});
    draft.steps.push_back({"dtype", growth(record.tensor.byte_count(), before)});
  }

  if (!misfits.empty())
    draft.warnings.push_back(coded(
        "not_cast", "these keep their dtype, as their rows are no multiple of 32: " + list_some(misfits)));
  if (result.tensors.empty()) draft.warnings.push_back(coded("no_effect", "no weight was quantized"));
  if (has_importance && !uses_importance)
    draft.warnings.push_back(coded("no_effect", "--imatrix has no effect on Q8_0"));
  metadata.dict()->set("general.file_type", mix.file_type);
  metadata.dict()->set("general.quantization_version", 2);
  draft.data_bytes.reset();
  result.rewrite = std::move(draft);
  return result;
}

}  // namespace ckpt::gguf
