#include <algorithm>

#include "support/strings.h"
#include "tokenizer/subword_model.h"

namespace ckpt {
namespace {

/// How many bytes at the front of `bytes`, which is no character, could have begun one. At least 1.
std::size_t broken_character_size(std::string_view bytes) {
  for (std::size_t size = std::min<std::size_t>(bytes.size(), 3); size > 1; --size) {
    const std::string completed = std::string(bytes.substr(0, size)) + "\x80\x80";
    if (std::string_view rest = completed; take_utf8(rest)) return size;
  }
  return 1;
}

}  // namespace

std::string replace_broken_characters(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto letter = take_utf8(bytes);
    if (!letter) bytes.remove_prefix(broken_character_size(bytes));
    append_utf8(text, letter.value_or(U'\ufffd'));
  }
  return text;
}

}  // namespace ckpt
