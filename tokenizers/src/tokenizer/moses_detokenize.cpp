#include <map>

#include "support/strings.h"
#include "tokenizer/moses.h"

namespace ckpt {
namespace {

/// The scripts that are written without spaces.
constexpr std::string_view unspaced_letter =
    R"([\x{1100}-\x{11ff}\x{2e80}-\x{a4cf}\x{a840}-\x{a87f}\x{ac00}-\x{d7af}\x{f900}-\x{faff}\x{fe30}-\x{fe4f})"
    R"(\x{ff65}-\x{ffdc}\x{17000}-\x{18aff}\x{1b000}-\x{1b2ff}\x{20000}-\x{2ffff}])";

struct TokenKinds {
  Pattern starts_unspaced{'^' + std::string(unspaced_letter)};
  Pattern ends_unspaced{std::string(unspaced_letter) + '$'};
  Pattern opens{R"(^[\p{Sc}(\[{¿¡]+$)"};
  Pattern closes{R"(^[,.?!:;\\%}\])]+$)"};
  Pattern spaced_in_french{R"(^[?!:;\\%]$)"};
  Pattern contraction{R"(^'\p{Alphabetic})"};
  Pattern elision{R"(\p{Alphabetic}'$)"};
  Pattern word{R"(^\p{Alphabetic})"};
  Pattern quote{R"(^['"„“`]+$)"};
  Pattern curly_quote{R"(^[„“]+$)"};
};

/// Which sides of a token get no space.
struct Attachment {
  bool left = false;
  bool right = false;
};

/// Decides on the tokens of one sentence, in order.
class Attacher {
 public:
  explicit Attacher(std::string_view language) : language_(language) {}

  Attachment attach(std::string_view previous, const std::string& token, std::string_view next) {
    static const TokenKinds is;
    if (language_ != "ko" && is.starts_unspaced.is_in(token))
      return {.left = is.ends_unspaced.is_in(previous)};
    if (is.opens.is_in(token)) return {.right = true};
    if (is.closes.is_in(token)) return {.left = language_ != "fr" || !is.spaced_in_french.is_in(token)};
    if (language_ == "en" && is.contraction.is_in(token)) return {.left = true};
    if (is_one_of(language_, {"fr", "it", "ga"}) && is.elision.is_in(token) && is.word.is_in(next))
      return {.right = true};
    if (!is.quote.is_in(token)) return {};

    bool& is_open = open_quotes_[is.curly_quote.is_in(token) ? "\"" : token];
    if (language_ == "cs" && is_one_of(token, {"„", "“"})) is_open = token == "“";
    const bool is_possessive = language_ == "en" && token == "'" && previous.ends_with('s');
    is_open = !is_open && !is_possessive;
    return {.left = !is_open, .right = is_open};
  }

 private:
  std::string_view language_;
  std::map<std::string, bool> open_quotes_;
};

std::string unescaped(std::string text) {
  for (const auto& [entity, mark] :
       std::initializer_list<std::pair<std::string_view, std::string_view>>{{" @-@ ", "-"},
                                                                            {"&bar;", "|"},
                                                                            {"&#124;", "|"},
                                                                            {"&lt;", "<"},
                                                                            {"&gt;", ">"},
                                                                            {"&bra;", "["},
                                                                            {"&ket;", "]"},
                                                                            {"&quot;", "\""},
                                                                            {"&apos;", "'"},
                                                                            {"&#91;", "["},
                                                                            {"&#93;", "]"},
                                                                            {"&amp;", "&"}})
    text = replace_all(text, entity, mark);
  return text;
}

}  // namespace

std::string Moses::detokenize(std::string_view tokens) const {
  const std::vector<std::string> words = split_words(unescaped(' ' + join(split_words(tokens), " ") + ' '));
  const auto word_at = [&](std::size_t index) {
    return index < words.size() ? words[index] : std::string_view();
  };
  Attacher attacher(options_.language);
  std::string text;
  bool space_is_due = false;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const Attachment attachment = attacher.attach(word_at(index - 1), words[index], word_at(index + 1));
    if (space_is_due && !attachment.left) text += ' ';
    text += words[index];
    space_is_due = !attachment.right;
  }
  return text;
}

}  // namespace ckpt
