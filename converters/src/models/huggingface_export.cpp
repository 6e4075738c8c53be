#include <utility>

#include "container/json_values.h"
#include "layout/inventory.h"
#include "models/exports.h"
#include "models/models.h"
#include "safetensors/safetensors.h"

namespace ckpt {

std::uint64_t export_to_huggingface(WriteJob& job) {
  const FileContents beside = map_to_huggingface(job.draft);
  Checkpoint& checkpoint = job.draft.checkpoint;
  const Value config = std::exchange(checkpoint.source.metadata, {})["config"];
  if (const auto dtype = main_dtype(take_inventory(checkpoint), 2))
    config.dict()->set("torch_dtype", name_of(*dtype));

  // The mapping has left out the names that transformers restores, and it ignores aliases of any others.
  std::vector<PlannedFile> files =
      plan_safetensors(job, "model.safetensors", [](std::string_view) { return false; }).all();
  files.push_back({"config.json", {make_storage(to_json(config, JsonStyle::indented))}});
  for (const auto& [name, contents] : beside) files.push_back({name, {make_storage(contents)}});
  return write_folder(std::move(files), job);
}

}  // namespace ckpt
