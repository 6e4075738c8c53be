#pragma once

#include <string_view>

#include "ckpt/text.h"

namespace ckpt {

/// True if `typed` is the text itself, or the text as a report prints it, with its escapes.
inline bool is_spelling_of(std::string_view typed, std::string_view text) {
  return typed == text ||
         (typed.find('\\') != typed.npos && (typed == printable(text) || typed == valid_utf8(text)));
}

}  // namespace ckpt
