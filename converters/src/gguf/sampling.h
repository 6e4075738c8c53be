#pragma once
// How a model samples by default: transformers' generation_config.json, and GGUF's `general.sampling` keys.

#include "ckpt/value.h"
#include "io/input_folder.h"
#include "tokenizers/vocabulary.h"

namespace ckpt::gguf {

void sampling_to_gguf(const InputFolder& folder, Dict& metadata);

/// generation_config.json, if there are such keys. It repeats `token_ids`, as it hides those of config.json.
FileContents sampling_files(const Value& metadata, const Dict& token_ids);

}  // namespace ckpt::gguf
