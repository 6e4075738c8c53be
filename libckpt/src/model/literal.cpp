#include "model/literal.h"

#include <fmt/format.h>
#include <map>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr int max_depth = 32;
constexpr std::size_t longest_quoted = 500;

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : text_(text), rest_(text) {}

  Value parse() {
    std::vector<Value> items{value(0)};
    while (skip(',') && !at_end()) items.push_back(value(0));
    if (!at_end()) fail("the end");
    return items.size() == 1 ? items.front() : make_tuple(std::move(items));
  }

 private:
  Value value(int depth) {
    if (depth > max_depth) fail("less nesting");
    if (skip('{')) return dict(depth);
    if (skip('[')) return make_list(items_until(']', depth));
    if (skip('(')) return make_tuple(items_until(')', depth));
    if (skip('\'')) return quoted('\'');
    if (skip('"')) return quoted('"');
    return scalar();
  }

  Dict dict(int depth) {
    Dict result;
    std::map<std::string, std::size_t> positions;
    while (!skip('}')) {
      const Value key = value(depth + 1);
      if (!key.text() || !skip(':')) fail("a quoted key and a colon");
      const auto [position, is_new] = positions.try_emplace(std::string(*key.text()), result.entries.size());
      if (is_new) result.entries.emplace_back(key, Value());
      result.entries[position->second].second = value(depth + 1);
      if (!skip(',') && !rest_.starts_with('}')) fail("a comma or }");
    }
    return result;
  }

  std::vector<Value> items_until(char close, int depth) {
    std::vector<Value> items;
    while (!skip(close)) {
      items.push_back(value(depth + 1));
      if (!skip(',') && !rest_.starts_with(close)) fail(fmt::format("a comma or {}", close));
    }
    return items;
  }

  std::string quoted(char quote) {
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) fail("a closing quote");
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  Value scalar() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t\n,:)]}"));
    Value result;
    if (const auto integer = parse_integer(word)) {
      result = *integer;
    } else if (const auto real = parse_number(word)) {
      result = *real;
    } else if (word == "True" || word == "true" || word == "False" || word == "false") {
      result = word.ends_with("rue");
    } else if (word != "None" && word != "null") {
      fail("a number, a quoted string, True, False or None");
    }
    rest_.remove_prefix(word.size());
    return result;
  }

  bool at_end() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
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
