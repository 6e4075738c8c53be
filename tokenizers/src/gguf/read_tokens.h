#pragma once

#include "gguf/tokens.h"
#include "vocabulary/json_file.h"

namespace ckpt::gguf {

/// A token that is matched in the text before the rest is cut.
struct AddedToken {
  std::uint64_t id = 0;
  std::string text;
  bool is_special = false;
  /// It takes the white space after it, or needs other rules that GGUF has no key for.
  bool strips_right = false;
  bool has_other_rules = false;
};

AddedToken added_token(std::uint64_t id, const TokenizerJson& entry);

/// Of a piece that no merge makes.
inline constexpr float unmerged_score = -1e9;

struct TokenizerContents {
  Tokens tokens;
  std::vector<AddedToken> added;
};

// Both throw unless llama.cpp cuts text in the same way, or if the model has an id of `size` or more.
TokenizerContents read_tokenizer_json(const NamedFile& file, std::size_t size);
TokenizerContents read_sentencepiece(const NamedFile& file, std::size_t size);

}  // namespace ckpt::gguf
