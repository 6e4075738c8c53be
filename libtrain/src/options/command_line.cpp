#include "options/command_line.h"

#include <fmt/format.h>

#include <cctype>
#include <numeric>
#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"

namespace ckpt::train {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

/// Negative numbers and a lone dash are values.
bool is_flag(std::string_view argument) {
  return argument.size() > 1 && argument[0] == '-' &&
         (argument[1] == '-' || std::isalpha(static_cast<unsigned char>(argument[1])));
}

std::map<std::string, Arity> flags_in(std::span<const Declaration> catalogue) {
  std::map<std::string, Arity> known;
  for (const Declaration& option : catalogue)
    for (const std::string& name : option.names) known[flag_of(name)] = option.arity;
  return known;
}

Error unknown_flag(const std::string& flag, const std::map<std::string, Arity>& known) {
  std::vector<std::string> flags;
  flags.reserve(known.size());
  for (const auto& entry : known) flags.push_back(entry.first);
  const auto suggestion = nearest(flag, flags);
  return Error(fmt::format("unknown flag {}; {}", printable(flag),
                           suggestion ? "did you mean " + *suggestion + "?" : "--help lists the flags"));
}

}  // namespace

CommandLine::CommandLine(std::span<const std::string> arguments, std::span<const Declaration> catalogue) {
  std::map<std::string, Arity> known = flags_in(catalogue);
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& argument = *next++;
    if (!is_flag(argument)) {
      operands_.push_back(argument);
      continue;
    }
    const std::size_t equals = argument.find('=');
    const std::string flag = argument.substr(0, equals);
    if (!known.contains(flag)) throw unknown_flag(flag, known);

    const Arity arity = known[flag];
    Value value = true;
    if (equals != std::string::npos) {
      if (arity == Arity::none) throw Error(flag + " takes no value");
      value = argument.substr(equals + 1);
    } else if (arity != Arity::none && next != arguments.end() && !is_flag(*next)) {
      value = *next++;
    } else if (arity == Arity::one || arity == Arity::repeated) {
      throw Error(flag + " needs a value");
    }
    Value& held = flags_[flag.substr(flag.find_first_not_of('-'))];
    held =
        arity == Arity::repeated && held.text() ? fmt::format("{},{}", *held.text(), *value.text()) : value;
  }
}

CommandLine::CommandLine(const Dict& settings, std::span<const Declaration> catalogue) {
  const std::map<std::string, Arity> known = flags_in(catalogue);
  for (const auto& [key, value] : settings.entries) {
    std::string name(key.text().value_or(""));
    std::ranges::replace(name, '_', '-');
    if (name != "data" && !known.contains(flag_of(name))) throw unknown_flag(flag_of(name), known);
    if (value.is_none()) continue;
    if (name == "data") {
      operands_ = {value.text() ? std::string(*value.text()) : repr(value)};
    } else {
      flags_[name] = value.dict() ? Value(repr(value, 1 << 20)) : value;
    }
  }
}

std::optional<Value> CommandLine::take(const std::string& name) {
  const auto flag = flags_.extract(name);
  return flag ? std::optional(flag.mapped()) : std::nullopt;
}

std::vector<std::string> CommandLine::untaken() const {
  std::vector<std::string> names;
  names.reserve(flags_.size());
  for (const auto& flag : flags_) names.push_back(flag.first);
  return names;
}

std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates) {
  std::optional<std::string> best;
  std::size_t best_distance = word.size() / 3 + 1;
  for (const std::string& candidate : candidates) {
    const bool abbreviated = word.size() > 4 && candidate.starts_with(word);
    const std::size_t distance = std::min(edit_distance(word, candidate), abbreviated ? 2 : word.size());
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace ckpt::train
