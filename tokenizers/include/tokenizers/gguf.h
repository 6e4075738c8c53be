#pragma once

// A tokenizer between a Hugging Face folder's files and GGUF's keys. Each way throws rather than guess at one
// that the other side would run differently.

#include <string>
#include <vector>

#include "ckpt/value.h"
#include "tokenizers/vocabulary.h"

namespace ckpt {

class InputFolder;

struct GgufTokenizer {
  /// The tokens, padded to the config's vocab_size, how to cut text into them, and the chat templates.
  Dict keys;
  std::vector<std::string> warnings;
};

/// `config` is the model's config.json, whose `vocab_size` must be its number of embeddings.
GgufTokenizer tokenizer_to_gguf(const InputFolder& folder, const Value& config);

struct TokenizerFolder {
  /// tokenizer.json and tokenizer_config.json
  FileContents files;
  /// For config.json: `bos_token_id`, `eos_token_id` and `pad_token_id`.
  Dict token_ids;
};

TokenizerFolder tokenizer_from_gguf(const Value& metadata);

}  // namespace ckpt
