#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "vocabulary/file_contents.h"

namespace ckpt {

/// A token that is recognised whole wherever the text spells it.
struct AddedToken {
  std::string content;
  std::int32_t id = 0;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

/// Those that a Hugging Face tokenizer lists in any of its files, by rising id.
std::vector<AddedToken> added_tokens(const TokenizerFiles& files);

/// Appends those of `added` that `symbols` lacks. Throws if one has another token's id, or leaves a gap.
void append_added_tokens(std::vector<std::string>& symbols, const std::vector<AddedToken>& added);

/// transformers' `en_XX` is fairseq's `[en_XX]`, and its `eng_Latn` is `__eng_Latn__`. Others stay as they
/// are.
std::string fairseq_spelling(std::string_view token);
std::string transformers_spelling(std::string_view symbol);
/// The language of a symbol such as `[en_XX]` or `__en__`, or else nothing.
std::string_view language_of(std::string_view symbol);

}  // namespace ckpt
