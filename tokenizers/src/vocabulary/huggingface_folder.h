#pragma once

#include <optional>

#include "tokenizers/huggingface.h"
#include "vocabulary/file_contents.h"

namespace ckpt {

/// As read_huggingface_text, but from memory, and not fitted to the size of a model.
std::optional<HuggingFaceText> huggingface_text_in(const TokenizerFiles& files);

}  // namespace ckpt
