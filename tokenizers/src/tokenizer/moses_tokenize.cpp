#include <fmt/format.h>

#include "support/strings.h"
#include "tokenizer/moses.h"

namespace ckpt {
namespace {

/// The viramas and nuktas of Indic scripts lie inside words, although they are not alphabetic.
constexpr std::string_view indic_signs =
    R"(\x{93c}\x{94d}\x{9bc}\x{9cd}\x{a3c}\x{a4d}\x{abc}\x{acd}\x{b3c}\x{b4d}\x{bcd}\x{c4d}\x{cbc}\x{ccd}\x{d4d})"
    R"(\x{dca}\x{1039})";
/// Outside their own languages, each of these characters is a word.
constexpr std::string_view ideographs = R"(\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{20000}-\x{2fa1f})";
constexpr std::string_view hangul = R"(\x{ac00}-\x{d7a3})";

/// An expression for one letter, or for one letter or one of `others`.
std::string letter_or(std::string_view others = "", std::string_view language = "") {
  return fmt::format(R"((?:(?![{}{}])[\p{{Alphabetic}}{}{}]))",
                     is_one_of(language, {"zh", "ja"}) ? "" : ideographs, language == "ko" ? "" : hangul,
                     indic_signs, others);
}

std::string all_but(const std::string& expression) { return fmt::format("(?:(?!{}).)", expression); }

// A run of full stops is one token. While the rules apply, control characters, which the line has lost, stand
// for it.
constexpr char hidden_stop = '\1';

std::string hide_ellipses(std::string text) {
  for (std::size_t stop = text.find(".."); stop != text.npos; stop = text.find("..", stop))
    for (; stop < text.size() && text[stop] == '.'; ++stop) text[stop] = hidden_stop;
  return text;
}

std::string escaped(std::string_view text) {
  constexpr std::string_view marks = "&|<>'\"[]";
  constexpr std::array entities{"&amp;", "&#124;", "&lt;", "&gt;", "&apos;", "&quot;", "&#91;", "&#93;"};
  std::string result;
  for (const char letter : text) {
    const std::size_t mark = marks.find(letter);
    result += mark == marks.npos ? std::string_view(&letter, 1) : entities.at(mark);
  }
  return result;
}

}  // namespace

Moses::Moses(const MosesOptions& options) : options_(options), prefixes_(nonbreaking_prefixes(options)) {
  const std::string alphanumeric = letter_or(R"(\p{Nd})", options.language);
  add_rule(fmt::format(R"(\x01+|(?!{})[^ .'`,-])", alphanumeric), " $0 ");
  if (options.splits_dashes) add_rule(fmt::format("({0})-(?={0})", alphanumeric), "$1 @-@ ");
  // A comma stays only between two digits.
  add_rule(R"((\P{N}),)", "$1 , ");
  add_rule(R"(,(\P{N}))", " , $1");
  add_rule(R"((\p{N}),$)", "$1 , ");
  add_apostrophe_rules();
}

void Moses::add_rule(std::string_view expression, std::string_view replacement) {
  rules_.emplace_back(Pattern(expression), replacement);
}

void Moses::add_apostrophe_rules() {
  const bool is_english = options_.language == "en";
  if (!is_english && !is_one_of(options_.language, {"fr", "it"})) return add_rule("'", " ' ");
  const auto between = [&](const std::string& left, const std::string& right, std::string_view replacement) {
    add_rule(fmt::format("({})'({})", left, right), replacement);
  };
  const std::string letter = letter_or();
  between(all_but(letter), all_but(letter), "$1 ' $2");
  between(all_but(is_english ? letter_or(R"(\p{N})") : letter), letter, "$1 ' $2");
  between(letter, all_but(letter), "$1 ' $2");
  // `it 's`, but `l' eau`.
  between(letter, letter, is_english ? "$1 '$2" : "$1' $2");
  if (is_english) between(R"(\p{N})", "s", "$1 '$2");
}

bool Moses::keeps_full_stop(std::string_view word, std::string_view next) const {
  static const Pattern letter(letter_or());
  static const Pattern small_letter(R"(^\p{Lowercase})");
  word.remove_suffix(1);
  if ((contains(word, ".") && letter.is_in(word)) || small_letter.is_in(next)) return true;
  const auto prefix = prefixes_.find(word);
  return prefix != prefixes_.end() &&
         (prefix->second == Abbreviation::always || next.find_first_of("0123456789") == 0);
}

std::string Moses::tokenize(std::string_view line) const {
  std::string text = join(split_words(line), " ");
  std::erase_if(text, [](unsigned char letter) { return letter < ' '; });
  text = hide_ellipses(std::string(trimmed(text)));
  for (const auto& [pattern, replacement] : rules_) text = pattern.replace(text, replacement);

  std::vector<std::string> words = split_words(text);
  for (std::size_t index = 0; index < words.size(); ++index) {
    std::string& word = words[index];
    if (word.size() > 1 && word.ends_with('.') &&
        !keeps_full_stop(word, index + 1 < words.size() ? std::string_view(words[index + 1]) : ""))
      word.insert(word.size() - 1, " ");
  }
  text = join(words, " ");
  if (text.ends_with(".'")) text = join(split_words(text.substr(0, text.size() - 2) + " . '"), " ");
  std::ranges::replace(text, hidden_stop, '.');
  return options_.escapes ? escaped(text) : text;
}

}  // namespace ckpt
