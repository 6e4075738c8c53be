#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ckpt {

/// The bytes of the white-space character that starts `text`, or 0. White space is what Python's str.split()
/// takes it to be, no-break and ideographic spaces included.
inline std::size_t leading_space(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.front());
  if (first <= ' ') return first >= 0x1c || (first >= '\t' && first <= '\r') ? 1 : 0;
  if (first == 0xc2) return text.starts_with("\u0085") || text.starts_with("\u00a0") ? 2 : 0;
  if (first < 0xe1 || first > 0xe3) return 0;
  const std::string_view letter = text.substr(0, 3);
  const bool is_space = (letter >= "\u2000" && letter <= "\u200a") || letter == "\u1680" ||
                        letter == "\u2028" || letter == "\u2029" || letter == "\u202f" ||
                        letter == "\u205f" || letter == "\u3000";
  return is_space ? 3 : 0;
}

template <typename Visit>
void for_each_word(std::string_view line, Visit&& visit) {
  std::size_t start = 0;
  for (std::size_t position = 0; position < line.size();) {
    if (const std::size_t space = leading_space(line.substr(position))) {
      if (position > start) visit(line.substr(start, position - start));
      start = position += space;
    } else {
      ++position;
    }
  }
  if (start < line.size()) visit(line.substr(start));
}

inline std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  for_each_word(line, [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

/// `text` from its first word to its last.
inline std::string_view trimmed(std::string_view text) {
  std::string_view result;
  for_each_word(text, [&](std::string_view word) {
    result = {result.empty() ? word.data() : result.data(), word.data() + word.size()};
  });
  return result;
}

struct WordHash : std::hash<std::string_view> {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard library's name
};

/// A map that is searched by string_view without a copy.
template <typename Mapped>
using WordMap = std::unordered_map<std::string, Mapped, WordHash, std::equal_to<>>;

}  // namespace ckpt
