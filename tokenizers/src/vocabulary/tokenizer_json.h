#pragma once

#include <string>
#include <vector>

#include "tokenizers/huggingface.h"

namespace ckpt {

/// The symbols as a tokenizer of transformers spells them, by its ids.
std::vector<std::string> symbols_for_huggingface(const Vocabulary& vocabulary);

/// Those of them that are no text: <s> and its like, <mask>, and language tokens.
bool is_control_symbol(std::string_view symbol);

/// The contents of a tokenizer.json, which can describe all but Moses. Adds to `warnings` where it must
/// differ.
std::string tokenizer_json(const Vocabulary& vocabulary, const SentenceFormat& format,
                           std::vector<std::string>& warnings);

}  // namespace ckpt
