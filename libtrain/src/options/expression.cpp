#include "options/expression.h"

#include <fmt/format.h>

#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

constexpr int max_depth = 8;
constexpr std::int64_t max_items = 1000;
/// Small enough that products of two never overflow.
constexpr std::int64_t max_number = 1 << 30;

class Evaluator {
 public:
  explicit Evaluator(std::string_view text) : text_(text), rest_(text) {}

  Value run() {
    const Value result = group(0);
    if (!at_end()) fail("expected +, * or the end");
    return result;
  }

 private:
  /// One value, or the tuple that commas make.
  Value group(int depth) {
    const Value first = sum(depth);
    return skip(',') ? sequence(Sequence::Kind::tuple, {first}, depth) : first;
  }

  Value sequence(Sequence::Kind kind, std::vector<Value> items, int depth) {
    while (!at_end() && rest_.front() != ']' && rest_.front() != ')') {
      items.push_back(sum(depth));
      check_length(std::ssize(items));
      if (!skip(',')) break;
    }
    return Sequence{kind, std::move(items)};
  }

  Value sum(int depth) {
    Value result = product(depth);
    while (skip('+')) result = add(result, product(depth));
    return result;
  }

  Value product(int depth) {
    Value result = operand(depth);
    while (skip('*')) result = multiply(result, operand(depth));
    return result;
  }

  Value operand(int depth) {
    if (depth > max_depth) fail("the brackets are nested too deeply");
    if (skip('[')) return closed_by(']', sequence(Sequence::Kind::list, {}, depth + 1));
    if (skip('(')) return closed_by(')', group(depth + 1));

    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t\n,+*()[]"));
    const auto digits = parse_integer(word);
    if (!(digits >= 0) && word != "True" && word != "False") fail("expected a count, True, False, [ or (");
    const Value result = digits ? number(*digits) : Value(word == "True");
    rest_.remove_prefix(word.size());
    return result;
  }

  Value add(const Value& left, const Value& right) const {
    if (left.integer() && right.integer()) return number(*left.integer() + *right.integer());
    if (!left.sequence() || !right.sequence() || left.sequence()->kind != right.sequence()->kind)
      fail("+ needs two numbers, two lists or two tuples");
    Sequence result = *left.sequence();
    result.items.insert(result.items.end(), right.sequence()->items.begin(), right.sequence()->items.end());
    check_length(std::ssize(result.items));
    return result;
  }

  Value multiply(Value left, Value right) const {
    if (right.sequence()) std::swap(left, right);
    if (left.integer() && right.integer()) return number(*left.integer() * *right.integer());
    if (!left.sequence() || !right.integer()) fail("* needs a number, and a number, a list or a tuple");
    const std::vector<Value>& items = left.sequence()->items;
    const std::int64_t length = std::ssize(items) * *right.integer();
    check_length(length);
    Sequence result{left.sequence()->kind};
    for (std::int64_t index = 0; index < length; ++index) result.items.push_back(items[index % items.size()]);
    return result;
  }

  Value number(std::int64_t value) const {
    if (value > max_number) fail("a number is too large");
    return value;
  }

  void check_length(std::int64_t length) const {
    if (length > max_items) fail(fmt::format("a list has over {} items", format_count(max_items)));
  }

  Value closed_by(char bracket, const Value& inside) {
    if (!skip(bracket)) fail(fmt::format("expected a comma or {}", bracket));
    return inside;
  }

  bool at_end() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    return rest_.empty();
  }

  bool skip(char expected) {
    const bool is_next = !at_end() && rest_.front() == expected;
    if (is_next) rest_.remove_prefix(1);
    return is_next;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    constexpr std::size_t most_shown = 200;
    throw Error(fmt::format("{} at character {} of \"{}\"", cause, text_.size() - rest_.size() + 1,
                            printable(text_.substr(0, most_shown))));
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

Value evaluate(std::string_view expression) { return Evaluator(expression).run(); }

}  // namespace ckpt::train
