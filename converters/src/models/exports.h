#pragma once

#include "container/format.h"

namespace ckpt {

/// Writes a fairseq model as a folder that transformers loads.
std::uint64_t export_to_huggingface(WriteJob& job);

/// Writes a fairseq model, or that of a Hugging Face folder, as a folder that CTranslate2 loads.
std::uint64_t export_to_ctranslate2(WriteJob& job);

}  // namespace ckpt
