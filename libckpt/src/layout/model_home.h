#pragma once

#include <optional>
#include <string>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// The subfolder that has the model's config and tokenizer, with its final slash. It is empty but for shards,
/// which may lie deeper and have those in `huggingface/`. Null if the files make no model's folder.
std::optional<std::string> home_of_model(const Source& source);

}  // namespace ckpt
