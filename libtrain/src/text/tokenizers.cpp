#include "text/tokenizers.h"

#include <algorithm>
#include <array>
#include <map>

#include "support/strings.h"
#include "text/words.h"

namespace ckpt::train {
namespace {

using Replacements = std::initializer_list<std::pair<std::string_view, std::string_view>>;

std::string replace_each(std::string text, Replacements replacements) {
  for (const auto& [from, to] : replacements) text = replace_all(text, from, to);
  return text;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_stop(char letter) { return letter == '.' || letter == ','; }

/// Counts every character beyond ASCII as a letter.
bool is_letter(char letter) {
  return (letter & 0x80) != 0 || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

/// Pulls apart the pairs of characters that `matches`, from left to right and without overlap.
template <typename Matches>
std::string separate_pairs(std::string_view text, std::string_view before, std::string_view after,
                           Matches matches) {
  std::string result;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (index + 1 < text.size() && matches(text[index], text[index + 1])) {
      result.append(before).append({text[index], ' ', text[index + 1]}).append(after);
      ++index;
    } else {
      result += text[index];
    }
  }
  return result;
}

bool consists_of(std::string_view token, std::string_view letters) {
  return token.find_first_not_of(letters) == std::string_view::npos;
}

bool opens(std::string_view token) {
  constexpr std::array marks{"\u00bf", "\u00a1", "\u00a3", "\u00a5", "\u20ac"};
  return consists_of(token, "([{$") || std::ranges::count(marks, token) > 0;
}

}  // namespace

std::vector<std::string> tokenize_13a(std::string_view text) {
  constexpr std::string_view symbols = "{|}~[\\]^_`!\"#$%&()*+:;<=>?@/";
  std::string spaced = " ";
  for (const char letter :
       replace_each(std::string(text),
                    {{"<skipped>", ""}, {"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}}))
    spaced +=
        symbols.find(letter) == std::string_view::npos ? std::string{letter} : std::string{' ', letter, ' '};
  spaced += ' ';
  // Stops and dashes stay inside numbers.
  spaced = separate_pairs(spaced, "", " ",
                          [](char left, char right) { return !is_digit(left) && is_stop(right); });
  spaced = separate_pairs(spaced, " ", "",
                          [](char left, char right) { return is_stop(left) && !is_digit(right); });
  spaced =
      separate_pairs(spaced, "", " ", [](char left, char right) { return is_digit(left) && right == '-'; });
  return split_words(spaced);
}

std::string detokenize_moses(std::string_view tokens) {
  const Replacements escapes{{" @-@ ", "-"},  {"&bar;", "|"}, {"&#124;", "|"}, {"&lt;", "<"},
                             {"&gt;", ">"},   {"&bra;", "["}, {"&ket;", "]"},  {"&quot;", "\""},
                             {"&apos;", "'"}, {"&#91;", "["}, {"&#93;", "]"},  {"&amp;", "&"}};
  std::string text;
  std::map<std::string, bool> quote_is_open;
  bool space_is_due = false;
  for (const std::string& token : split_words(replace_each(' ' + std::string(tokens) + ' ', escapes))) {
    const std::string plain = replace_each(token, {{"\u201e", "\""}, {"\u201c", "\""}});
    bool joins_left = consists_of(token, ",.?!:;\\%}])") || (token[0] == '\'' && is_letter(token[1]));
    bool joins_right = opens(token);
    if (consists_of(plain, "'\"`")) {
      const bool possessive = token == "'" && !quote_is_open[plain] && text.ends_with('s');
      joins_right = quote_is_open[plain] = !quote_is_open[plain] && !possessive;
      joins_left = !joins_right;
    }
    text += space_is_due && !joins_left ? ' ' + token : token;
    space_is_due = !joins_right;
  }
  return text;
}

}  // namespace ckpt::train
