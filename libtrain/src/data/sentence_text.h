#pragma once

#include <algorithm>
#include <string>

#include "data/dictionary.h"

namespace ckpt::train {

/// The symbols of `tokens` with spaces between them, without <s>, </s> and `hidden`.
inline std::string sentence_text(const Tokens& tokens, const Dictionary& dictionary,
                                 std::string_view unknown = "<unk>", const Tokens& hidden = {}) {
  std::string text;
  for (const Token token : tokens) {
    if (token == bos_token || token == eos_token || std::ranges::count(hidden, token)) continue;
    if (!text.empty()) text += ' ';
    text += token == unk_token ? unknown : dictionary.symbol(token);
  }
  return text;
}

}  // namespace ckpt::train
