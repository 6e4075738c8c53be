#include "options/option_group.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ckpt/error.h"
#include "model/literal.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

/// What a text spells in Python, or else the value itself.
Value evaluated(const Value& value) {
  if (!value.text()) return value;
  try {
    return parse_literal(*value.text());
  } catch (const Error&) {
    return value;
  }
}

Error expected(std::string_view what, const Value& value) {
  return Error(fmt::format("expected {}, not {}", what, repr(value)));
}

Value to_boolean(const Value& value) {
  const Value flag = evaluated(value);
  if (flag.boolean()) return *flag.boolean();
  if (flag.integer()) return *flag.integer() != 0;
  throw expected("True or False", value);
}

Value to_text(const Value& value) {
  if (!value.text()) throw expected("a text", value);
  return *value.text();
}

double to_number(const Value& value, Range range) {
  const auto number = evaluated(value).number();
  if (!number || !std::isfinite(*number)) throw expected("a number", value);
  if (*number < range.low) throw expected(fmt::format("at least {}", range.low), *number);
  if (*number > range.high) throw expected(fmt::format("at most {}", range.high), *number);
  return *number;
}

Options::Parser real_in(Range range) {
  return [range](const Value& value) -> Value { return to_number(value, range); };
}

Options::Parser integer_in(Range range) {
  constexpr double largest_exact = 0x1p53;
  return [range](const Value& value) -> Value {
    const double number = to_number(value, range);
    if (number != std::trunc(number) || std::abs(number) > largest_exact)
      throw expected("a whole number", value);
    return static_cast<std::int64_t>(number);
  };
}

Options::Parser list_of(Options::Parser parse_item) {
  return [parse_item = std::move(parse_item)](const Value& value) {
    const Value list = evaluated(value);
    std::vector<Value> items = list.sequence() ? list.sequence()->items : std::vector{list};
    if (items.empty()) throw expected("at least one number", value);
    for (Value& item : items) item = parse_item(item);
    return make_list(std::move(items));
  };
}

std::vector<std::string> parts_of(std::string_view text, std::string_view separator) {
  const std::vector<std::string_view> parts = split(text, separator);
  return {parts.begin(), parts.end()};
}

std::optional<std::string> optional_text(const Value& value) {
  return value.text() ? std::optional<std::string>(*value.text()) : std::nullopt;
}

/// False, None, zero and empty containers all mean that a feature is off.
bool is_off(const Value& value) {
  return value.is_none() || value.boolean() == false || value.number() == 0.0 || value.text() == "" ||
         (value.dict() && value.dict()->entries.empty());
}

}  // namespace

std::vector<std::string> texts_in(const Value& list) {
  if (list.is_none()) return {};
  if (!list.sequence()) return parts_of(*to_text(list).text(), ",");
  std::vector<std::string> texts;
  for (const Value& item : list.sequence()->items) texts.emplace_back(*to_text(item).text());
  return texts;
}

Value make_text_list(std::span<const std::string> texts) { return make_list({texts.begin(), texts.end()}); }

OptionGroup OptionGroup::under(std::string heading) const {
  OptionGroup copy = *this;
  copy.heading_ = std::move(heading);
  return copy;
}

OptionGroup OptionGroup::inheriting(Inheritance inheritance) const {
  OptionGroup copy = *this;
  copy.inheritance_ = inheritance;
  return copy;
}

OptionGroup OptionGroup::stored_in(std::string group) const {
  OptionGroup copy = *this;
  copy.group_ = std::move(group);
  return copy;
}

Value OptionGroup::declare(Text names, Arity arity, Value fallback, Text help, const Options::Parser& parse,
                           Support support) const {
  return options_->declare(
      {parts_of(names, "|"), arity, std::string(help), std::move(fallback), support, group_, heading_},
      inheritance_, parse);
}

bool OptionGroup::flag(Text names, Text help) const {
  return *declare(names, Arity::none, false, help, to_boolean).boolean();
}

bool OptionGroup::boolean(Text names, bool fallback, Text help) const {
  return *declare(names, Arity::optional, fallback, help, to_boolean).boolean();
}

std::int64_t OptionGroup::integer(Text names, std::int64_t fallback, Text help, Range range) const {
  return *declare(names, Arity::one, fallback, help, integer_in(range)).integer();
}

std::optional<std::int64_t> OptionGroup::integer(Text names, Text help, Range range) const {
  return declare(names, Arity::one, {}, help, integer_in(range)).integer();
}

double OptionGroup::real(Text names, double fallback, Text help, Range range) const {
  return *declare(names, Arity::one, fallback, help, real_in(range)).number();
}

std::optional<double> OptionGroup::real(Text names, Text help, Range range) const {
  return declare(names, Arity::one, {}, help, real_in(range)).number();
}

std::string OptionGroup::text(Text names, Text fallback, Text help) const {
  return *optional_text(declare(names, Arity::one, fallback, help, to_text));
}

std::optional<std::string> OptionGroup::text(Text names, Text help) const {
  return optional_text(declare(names, Arity::one, {}, help, to_text));
}

std::optional<std::string> OptionGroup::text_or(Text names, Text implied, Text help) const {
  const auto parse = [&](const Value& value) { return value.boolean() ? Value(implied) : to_text(value); };
  return optional_text(declare(names, Arity::optional, {}, help, parse));
}

std::string OptionGroup::choice(Text names, Text fallback, const std::vector<std::string>& choices,
                                Text help) const {
  const auto parse = [&](const Value& value) {
    const std::string name = *optional_text(to_text(value));
    if (std::ranges::count(choices, name)) return Value(name);
    const auto suggestion = nearest(name, choices);
    throw Error(fmt::format("{} is not one of {}{}", repr(value), fmt::join(choices, ", "),
                            suggestion ? "; did you mean " + *suggestion + "?" : ""));
  };
  const std::string full_help = fmt::format("{}: {}", help, fmt::join(choices, ", "));
  Declaration option{parts_of(names, "|"), Arity::one, full_help, fallback.empty() ? Value() : fallback,
                     Support::full,        group_,     heading_,  choices};
  return optional_text(options_->declare(std::move(option), inheritance_, parse)).value_or("");
}

std::vector<double> OptionGroup::reals(Text names, Text fallback, Text help, Range range) const {
  const Options::Parser parse = list_of(real_in(range));
  const Value list = declare(names, Arity::one, parse(fallback), help, parse);
  std::vector<double> numbers;
  for (const Value& item : list.sequence()->items) numbers.push_back(*item.number());
  return numbers;
}

std::vector<std::int64_t> OptionGroup::integers(Text names, Text fallback, Text help, Range range) const {
  const Options::Parser parse = list_of(integer_in(range));
  const Value list = declare(names, Arity::one, parse(fallback), help, parse);
  std::vector<std::int64_t> numbers;
  for (const Value& item : list.sequence()->items) numbers.push_back(*item.integer());
  return numbers;
}

std::vector<std::string> OptionGroup::texts(Text names, Text help) const {
  const auto parse = [](const Value& value) { return make_text_list(texts_in(value)); };
  return texts_in(declare(names, Arity::one, {}, help, parse));
}

std::vector<std::string> OptionGroup::globs(Text names, Text help) const {
  const auto parse = [](const Value& value) { return make_text_list(texts_in(value)); };
  return texts_in(declare(names, Arity::repeated, {}, help, parse));
}

Dict OptionGroup::dict(Text names, Text help) const {
  const auto parse = [](const Value& value) {
    const Value parsed = parse_literal(*to_text(value).text());
    const auto is_named = [](const Dict::Entry& entry) { return entry.first.text().has_value(); };
    if (!parsed.dict() || !std::ranges::all_of(parsed.dict()->entries, is_named))
      throw expected("a dict such as {'key': 1}", value);
    return value;
  };
  return *parse_literal(*declare(names, Arity::one, "{}", help, parse).text()).dict();
}

void OptionGroup::unsupported(std::initializer_list<Text> options, const Value& only, Text advice) const {
  const auto parse = [&](const Value& value) {
    const Value meant = evaluated(value);
    const bool agrees = is_off(only)    ? is_off(meant)
                        : only.number() ? meant.number() == only.number()
                                        : repr(value) == repr(only);
    if (!agrees) throw Error(fmt::format("this is not supported{}{}", advice.empty() ? "" : "; ", advice));
    return only;
  };
  for (const Text names : options)
    declare(names, only.boolean() ? Arity::none : Arity::one, only, "", parse, Support::default_only);
}

void OptionGroup::without_effect(std::initializer_list<Text> options, Arity arity) const {
  for (const Text names : options) declare(names, arity, {}, "", std::identity(), Support::no_effect);
}

}  // namespace ckpt::train
