#include <fmt/format.h>

#include "rewrite/steps.h"

namespace ckpt {
namespace {

bool declares_dtype(const Value& config) { return config["dtype"].text() || config["torch_dtype"].text(); }

/// In the configs of its parts too, such as `text_config`.
void set_declared_dtype(const Value& config, DType dtype) {
  for (const auto& [key, value] : config.dict()->entries) {
    if (value.dict() && key.text().value_or("") != "quantization_config") set_declared_dtype(value, dtype);
  }
  for (const char* key : {"dtype", "torch_dtype"}) {
    const std::optional<DType> old = dtype_named(config[key].text().value_or(""));
    if (old && is_floating(*old)) config.dict()->set(key, name_of(dtype));
  }
}

}  // namespace

void declare_dtype(Rewrite& draft, const Inventory& inventory, std::optional<DType> before,
                   bool changes_loading) {
  const Value config = draft.checkpoint.source.metadata["config"];
  const std::optional<DType> after = main_dtype(inventory, 2);  // transformers computes in no 8-bit type
  if (!config.dict() || !after || !before) return;
  if (changes_loading) {
    set_declared_dtype(config, *after);
  } else if (inventory.layout.framework->loads_stored_dtype && draft.cast->tensors > 0) {
    if (!declares_dtype(config)) config.dict()->set("dtype", name_of(*before));
    const Value declared = config[config["dtype"].text() ? "dtype" : "torch_dtype"];
    if (declared.text() != name_of(*after))
      draft.notes.push_back(
          fmt::format("From a folder it still loads as {}, which its config.json names.", *declared.text()));
  }
}

}  // namespace ckpt
