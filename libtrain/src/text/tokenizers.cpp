#include "text/tokenizers.h"

#include "support/strings.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

using Replacements = std::initializer_list<std::pair<std::string_view, std::string_view>>;

std::string replace_each(std::string text, Replacements replacements) {
  for (const auto& [from, to] : replacements) text = replace_all(text, from, to);
  return text;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_stop(char letter) { return letter == '.' || letter == ','; }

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

}  // namespace ckpt::train
