#include "container/json_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "ckpt/text.h"
#include "model/storages.h"
#include "support/big_integer.h"
#include "support/limits.h"

namespace ckpt {
namespace {

using Json = nlohmann::json;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr auto python_numbers = std::to_array<std::pair<std::string_view, double>>(
    {{"NaN", std::numeric_limits<double>::quiet_NaN()}, {"Infinity", infinity}, {"-Infinity", -infinity}});

/// Turns those numbers into strings that start with NUL, which the parser accepts and the builder knows.
std::string quote_python_numbers(std::string_view text) {
  std::string out;
  for (bool in_string = false; !text.empty();) {
    const auto* number =
        in_string ? python_numbers.end() : std::ranges::find_if(python_numbers, [&](const auto& entry) {
          return text.starts_with(entry.first);
        });
    if (number != python_numbers.end()) {
      out.append("\"\\u0000").append(number->first).append("\"");
      text.remove_prefix(number->first.size());
      continue;
    }
    const std::string_view piece = text.substr(0, in_string && text[0] == '\\' ? 2 : 1);
    if (piece == "\"") in_string = !in_string;
    out += piece;
    text.remove_prefix(piece.size());
  }
  return out;
}

/// Names the usual slips of someone who edits JSON by hand. The parser stopped at the byte `at`.
std::string describe_fault(std::string_view text, std::size_t at) {
  constexpr std::string_view blanks = " \t\r\n";
  if (text.find_first_not_of(blanks) == text.npos) return "it is empty, where JSON should be";
  const std::string_view before = text.substr(0, at);
  const char found = at < text.size() ? text[at] : '\0';
  const bool follows_comma = before.substr(0, before.find_last_not_of(blanks) + 1).ends_with(',');
  const char* cause = at == text.size()              ? ": it ends too early"
                      : found == '/' || found == '#' ? ": JSON has no comments"
                      : follows_comma && (found == '}' || found == ']')
                          ? ": no comma may follow the last item"
                      : found == '\''                                ? ": JSON takes double quotes only"
                      : found == 'T' || found == 'F' || found == 'N' ? ": JSON spells true, false and null"
                                                                     : "";
  return fmt::format("its JSON is malformed at line {}, column {}{}", 1 + std::ranges::count(before, '\n'),
                     at - (before.rfind('\n') + 1) + 1, cause);
}

class Builder final : public Json::json_sax_t {
 public:
  explicit Builder(std::string_view text) : text_(text) {}

  Value root;
  /// If set, it takes the members of the root in place of the root.
  std::function<void(const Value&, const Value&)> take_member;

  bool null() override { return add({}); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(std::int64_t number) override { return add(number); }
  bool number_unsigned(std::uint64_t number) override { return add(integer_from_unsigned(number)); }
  bool number_float(double number, const std::string&) override { return add(number); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(Dict()); }
  bool start_array(std::size_t) override { return open(make_list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool string(std::string& text) override {
    for (const auto& [name, number] : python_numbers) {
      if (text.starts_with('\0') && std::string_view(text).substr(1) == name) return add(number);
    }
    return add(std::move(text));
  }

  bool key(std::string& text) override {
    open_.back().dict()->entries.emplace_back(std::move(text), Value());
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
    throw Error(describe_fault(text_, std::min(position - 1, text_.size())));
  }

 private:
  bool add(Value value) {
    if (++count_ > max_pickle_values) throw Error("its JSON holds more values than the limit of 20 million");
    if (open_.empty()) {
      root = std::move(value);
    } else if (Dict* dict = open_.back().dict()) {
      dict->entries.back().second = std::move(value);
    } else {
      open_.back().sequence()->items.push_back(std::move(value));
    }
    return true;
  }

  bool open(const Value& container) {
    add(container);
    open_.push_back(container);
    check_nesting(open_.size());
    return true;
  }

  bool close() {
    open_.pop_back();
    if (take_member && open_.size() <= 1 && root.dict()) {
      for (const auto& [name, member] : root.dict()->entries) take_member(name, member);
      root.dict()->entries.clear();
      count_ = 0;
    }
    return true;
  }

  std::string_view text_;
  std::vector<Value> open_;
  std::uint64_t count_ = 0;
};

std::string scalar_to_json(const Value& value) {
  if (value.is_none()) return "null";
  if (value.boolean()) return *value.boolean() ? "true" : "false";
  if (const auto real = value.number(); real && !std::isfinite(*real))
    return std::isnan(*real) ? "NaN" : *real > 0 ? "Infinity" : "-Infinity";
  if (value.number() || (value.string() && value.string()->kind == String::Kind::big_integer))
    return repr(value);
  if (!value.text() || valid_utf8(*value.text()) != *value.text())
    throw Error(repr(value, 80) + " cannot be written as JSON");
  return Json(*value.text()).dump();
}

void append_json(std::string& out, const Value& value, JsonStyle style, std::size_t depth) {
  check_nesting(depth);
  const Dict* dict = value.fields();
  if (!dict && !value.sequence()) {
    out += scalar_to_json(value);
    return;
  }
  const auto break_line = [&](std::size_t level) {
    out += style == JsonStyle::indented ? '\n' + std::string(2 * level, ' ') : "";
  };
  const std::size_t count = dict ? dict->entries.size() : value.sequence()->items.size();
  out += dict ? '{' : '[';
  for (std::size_t index = 0; index < count; ++index) {
    if (index > 0) out += ',';
    break_line(depth + 1);
    if (dict) {
      const Value& key = dict->entries[index].first;
      out.append(scalar_to_json(key.text() ? key : Value(repr(key))))
          .append(style == JsonStyle::indented ? ": " : ":");
    }
    append_json(out, dict ? dict->entries[index].second : value.sequence()->items[index], style, depth + 1);
  }
  if (count > 0) break_line(depth);
  out += dict ? '}' : ']';
}

}  // namespace

Value parse_json(const std::string& text) {
  const bool may_need_quoting =
      text.find("NaN") != std::string::npos || text.find("Infinity") != std::string::npos;
  const std::string quoted = may_need_quoting ? quote_python_numbers(text) : "";
  const std::string_view json = may_need_quoting ? quoted : text;
  Builder builder(json);
  Json::sax_parse(json, &builder);
  return builder.root;
}

void for_each_json_member(std::string_view text,
                          const std::function<void(const Value&, const Value&)>& visit) {
  // The parser would take a NUL for the end.
  if (const std::size_t nul = text.find('\0'); nul != text.npos) throw Error(describe_fault(text, nul));
  Builder builder(text);
  builder.take_member = visit;
  Json::sax_parse(text, &builder);
}

Value read_json(const InputFolder& folder, const std::string& name) {
  const InputFilePtr file = folder.open(name);
  return blaming(file->path(), [&] { return read_json(*file); });
}

Value read_json(const Storage& file) {
  if (file.size() > max_json_bytes)
    throw Error("its JSON is " + format_bytes(file.size()) + ", past the limit of 100 MB");
  return parse_json(read_all(file));
}

std::string to_json(const Value& value, JsonStyle style) {
  std::string out;
  append_json(out, value, style, 0);
  return style == JsonStyle::indented ? out + '\n' : out;
}

}  // namespace ckpt
