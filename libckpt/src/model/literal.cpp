#include "model/literal.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "support/big_integer.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr int max_depth = 32;
constexpr std::size_t longest_quoted = 500;

/// 0x1f, 0o17 or 0b11. Null if a digit is out of place.
std::optional<Value> integer_with_base(std::string_view word, bool negative) {
  const unsigned base = word[1] == 'x' ? 16 : word[1] == 'o' ? 8 : 2;
  if (word.size() == 2 || word.size() > 4096) return std::nullopt;
  std::string bytes(word.size() / 2 + 2, '\0');
  for (const char digit : word.substr(2)) {
    std::size_t carry = std::string_view("0123456789abcdef", base).find(digit);
    if (carry == word.npos) return std::nullopt;
    for (char& byte : bytes) {
      carry += std::size_t{static_cast<unsigned char>(byte)} * base;
      byte = static_cast<char>(carry);
      carry >>= 8;
    }
  }
  const Value magnitude = integer_from_bytes(std::move(bytes));
  return negative ? integer_from_digits('-' + repr(magnitude, max_size)) : magnitude;
}

std::optional<double> real_from(const std::string& word) {
  double number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (word.empty() || end != word.data() + word.size()) return std::nullopt;
  return error == std::errc() ? number : contains(word, "e-") ? 0 : HUGE_VAL;
}

Value make_complex(double real, double imaginary) {
  return Object{.type = Global{"__builtin__", "complex"}, .arguments = {real, imaginary}};
}

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : text_(text), rest_(text) {}

  Value parse() {
    Value first = value(0);
    if (at_end()) return first;
    std::vector<Value> items{first};
    while (skip(',') && !at_end()) items.push_back(value(0));
    if (!at_end()) fail("the end");
    return make_tuple(std::move(items));
  }

 private:
  Value value(int depth) {
    if (depth > max_depth) fail("less nesting");
    if (skip('{')) return dict_or_set(depth);
    if (skip('[')) return make_list(items_until(']', depth));
    if (skip('(')) {
      if (skip(')')) return make_tuple();
      const Value first = value(depth + 1);
      return skip(')') ? first : make_tuple(items_until(')', depth, {first}));
    }
    return at_string() ? strings() : scalar();
  }

  std::vector<Value> items_until(char close, int depth, std::vector<Value> items = {}) {
    while (!skip(close)) {
      if (!items.empty() && !skip(',')) fail(fmt::format("a comma or {}", close));
      if (!items.empty() && skip(close)) break;
      items.push_back(value(depth + 1));
    }
    return items;
  }

  /// The same for keys that are equal in Python, as 1, 1.0 and True are.
  std::string hashed(const Value& key) const {
    if (key.dict() || (key.sequence() && key.sequence()->kind != Sequence::Kind::tuple))
      fail("a key that is no list, dict or set");
    if (key.boolean()) return *key.boolean() ? "1" : "0";
    std::string text = key.sequence() ? "(" : repr(key, max_size);
    if (!key.sequence()) return key.number() && text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
    for (const Value& item : key.sequence()->items) text += hashed(item) + ',';
    return text + ')';
  }

  Value dict_or_set(int depth) {
    if (skip('}')) return Dict();
    Value key = value(depth + 1);
    if (!skip(':')) {
      std::vector<Value> items = items_until('}', depth, {key});
      std::set<std::string> seen;
      std::erase_if(items, [&](const Value& item) { return !seen.insert(hashed(item)).second; });
      return Sequence{Sequence::Kind::set, std::move(items)};
    }
    Dict result;
    for (std::map<std::string, std::size_t> positions;;) {
      const auto [position, is_new] = positions.try_emplace(hashed(key), result.entries.size());
      if (is_new) result.entries.emplace_back(key, Value());
      result.entries[position->second].second = value(depth + 1);
      if (!skip(',') && !rest_.starts_with('}')) fail("a comma or }");
      if (skip('}')) return result;
      key = value(depth + 1);
      if (!skip(':')) fail("a colon");
    }
  }

  std::string string_prefix() const {
    return lower_case(rest_.substr(0, rest_.substr(0, 3).find_first_of("'\"")));
  }

  bool at_string() {
    return !at_end() && rest_.substr(0, 3).find_first_of("'\"") != rest_.npos &&
           is_one_of(string_prefix(), {"", "r", "u", "b", "br", "rb"});
  }

  /// Strings that follow one another are one.
  Value strings() {
    const bool is_bytes = contains(string_prefix(), "b");
    String result{is_bytes ? String::Kind::bytes : String::Kind::text};
    while (at_string()) {
      const std::string prefix = string_prefix();
      if (contains(prefix, "b") != is_bytes) fail("bytes alone or text alone");
      rest_.remove_prefix(prefix.size());
      const std::string triple(3, rest_[0]);
      const std::string quote = rest_.starts_with(triple) ? triple : triple.substr(2);
      for (rest_.remove_prefix(quote.size()); !rest_.starts_with(quote);) {
        const char letter = take();
        if (letter != '\\') {
          result.data += letter;
        } else if (contains(prefix, "r")) {
          result.data += {letter, take()};
        } else {
          unescape(result);
        }
      }
      rest_.remove_prefix(quote.size());
    }
    return result;
  }

  void unescape(String& string) {
    constexpr std::string_view escapes = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    const bool is_text = string.kind == String::Kind::text;
    const auto add_code = [&](std::size_t digits, int base) {
      std::uint32_t code = 0;
      const std::string_view numeral = rest_.substr(0, digits);
      const char* const last = numeral.data() + numeral.size();
      if (numeral.size() < digits || std::from_chars(numeral.data(), last, code, base).ptr != last ||
          code > 0x10FFFF)
        fail(fmt::format("a character's code in {} digits", digits));
      rest_.remove_prefix(digits);
      is_text ? append_utf8(string.data, code) : string.data.push_back(static_cast<char>(code));
    };
    if (const std::size_t octal =
            std::min({rest_.find_first_not_of("01234567"), rest_.size(), std::size_t{3}}))
      return add_code(octal, 8);
    const char letter = take();
    if (letter == 'x') return add_code(2, 16);
    if (is_text && (letter == 'u' || letter == 'U')) return add_code(letter == 'u' ? 4 : 8, 16);
    if (is_text && letter == 'N') fail("the character itself, or \\u and its code");
    if (const std::size_t known = escapes.find(letter); known != escapes.npos) {
      string.data += meanings[known];
    } else if (letter != '\n') {
      string.data += {'\\', letter};
    }
  }

  Value scalar() {
    const std::string_view word = next_word();
    if (word == "set" && rest_.starts_with("set()")) {
      rest_.remove_prefix(5);
      return Sequence{Sequence::Kind::set};
    }
    if (is_one_of(word, {"True", "true", "False", "false", "None", "null"})) {
      rest_.remove_prefix(word.size());
      return is_one_of(word, {"None", "null"}) ? Value() : Value(word.ends_with("rue"));
    }
    Value first = number();
    if (!first.number() || at_end() || (rest_[0] != '+' && rest_[0] != '-')) return first;
    const Value second = number();
    if (!second.object()) fail("no arithmetic");
    return make_complex(*first.number(), *second.object()->arguments[1].number());
  }

  Value number() {
    const bool negative = skip('-');
    if (!negative) skip('+');
    const std::string_view spelled = next_word();
    const std::string word = lower_case(replace_all(spelled, "_", ""));
    const double sign = negative ? -1 : 1;
    std::optional<Value> result;
    if (word.empty() || spelled.starts_with('_') || spelled.ends_with('_') || contains(spelled, "__")) {
      result = std::nullopt;
    } else if (word.find_first_not_of("0123456789") == word.npos) {
      result = integer_from_digits((negative ? "-" : "") + word);
    } else if (is_one_of(word.substr(0, 2), {"0x", "0o", "0b"})) {
      result = integer_with_base(word, negative);
    } else if (const auto real = real_from(word.ends_with('j') ? word.substr(0, word.size() - 1) : word)) {
      result = word.ends_with('j') ? make_complex(sign * 0, sign * *real) : sign * *real;
    }
    if (!result) fail("a number, a quoted string, True, False or None");
    rest_.remove_prefix(spelled.size());
    return *result;
  }

  /// A name or a number without its sign.
  std::string_view next_word() {
    at_end();
    std::size_t end = rest_.find_first_of(" \t\r\n,:()]}#+-");
    const bool has_exponent = end > 0 && end != rest_.npos && (rest_[end] == '+' || rest_[end] == '-') &&
                              (rest_[end - 1] | 0x20) == 'e' &&
                              !lower_case(rest_.substr(0, 2)).ends_with('x');
    if (has_exponent) end = rest_.find_first_of(" \t\r\n,:()]}#+-", end + 1);
    return rest_.substr(0, end);
  }

  char take() {
    if (rest_.empty()) fail("a closing quote");
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  bool at_end() {
    const auto skip_to = [&](std::size_t position) { rest_.remove_prefix(std::min(position, rest_.size())); };
    for (; skip_to(rest_.find_first_not_of(" \t\r\n")), rest_.starts_with('#');) skip_to(rest_.find('\n'));
    return rest_.empty();
  }

  bool skip(char expected) {
    if (at_end() || rest_.front() != expected) return false;
    rest_.remove_prefix(1);
    return true;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw Error(fmt::format("expected {} at character {} of \"{}\"", expected,
                            text_.size() - rest_.size() + 1, printable(text_.substr(0, longest_quoted))));
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

Value parse_literal(std::string_view text) { return LiteralParser(text).parse(); }

}  // namespace ckpt
