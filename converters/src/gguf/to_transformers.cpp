#include <fmt/format.h>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "container/json_values.h"
#include "ggml/blocks.h"
#include "gguf/gguf.h"
#include "gguf/pooling.h"
#include "gguf/rope.h"
#include "gguf/sampling.h"
#include "gguf/settings.h"
#include "safetensors/safetensors.h"
#include "support/limits.h"
#include "tokenizers/gguf.h"

namespace ckpt {
namespace gguf {
namespace {

Dict state_dict_of(const Model& model, Rewrite& draft) {
  Dict tensors;
  std::uint64_t decoded = 0;
  for (const Weight& weight : model.weights) {
    const TensorRecord& record = *weight.value.record();
    decoded += record.encoding.empty() ? 0 : 1;
    const Tensor values = record.encoding.empty() ? record.tensor : ggml::decoded(record);
    const Tensor tensor = changed(values, weight, model.dimensions, Side::transformers);
    draft.steps.push_back({"dtype", growth(tensor.byte_count(), record.tensor.byte_count())});
    tensors.entries.emplace_back(name_in_transformers(model.family, weight), tensor);
  }
  if (decoded > 0) {
    draft.warnings.push_back(
        coded("widened",
              fmt::format("transformers has no GGUF types, so {} decoded to float32; `ckpt cast --dequantize "
                          "--dtype bf16` makes a smaller folder",
                          format_count(decoded, "weight") + (decoded == 1 ? " was" : " were"))));
  }
  return tensors;
}

/// Replaces the draft's graph, and returns the files that go beside the weights.
FileContents map_to_transformers(Rewrite& draft) {
  const Model model = Model::of(draft.checkpoint);
  Dict config = settings_to_transformers(model);
  rope_to_transformers(model, config);
  Dict tensors = state_dict_of(model, draft);
  config.set("torch_dtype", name_of(tensors.entries.front().second.tensor()->dtype));

  auto [files, token_ids] = tokenizer_from_gguf(draft.checkpoint.source.metadata);
  for (const auto& [name, id] : token_ids.entries) config.set(*name.text(), id);
  files.merge(pooling_files(model));
  files.merge(sampling_files(draft.checkpoint.source.metadata, token_ids));
  files["config.json"] = to_json(config, JsonStyle::indented);
  draft.notes.push_back(fmt::format("It is a {} for transformers{}.", model.family.class_name,
                                    model.family.is_encoder ? ", without a pooler" : ""));
  draft.checkpoint.root = make_ordered_dict(std::move(tensors));
  draft.checkpoint.source.metadata = {};
  return std::move(files);
}

}  // namespace
}  // namespace gguf

std::uint64_t export_gguf_to_huggingface(WriteJob& job) {
  FileContents beside = gguf::map_to_transformers(job.draft);
  std::vector<PlannedFile> files =
      plan_safetensors(job, "model.safetensors", [](std::string_view) { return false; }).all();
  for (auto& [name, contents] : beside) files.push_back({name, {make_storage(std::move(contents))}});
  return write_folder(std::move(files), job);
}

}  // namespace ckpt
