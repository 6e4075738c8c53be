#include "preprocess/labels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/dictionary_file.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

std::string shown(std::string_view cell) { return printable(cell.substr(0, 80)); }

}  // namespace

void check_class_name(std::string_view name) {
  if (contains(name, "\n")) throw Error(fmt::format("the label '{}' holds a line break", shown(name)));
  if (std::ranges::count(special_symbols, name))
    throw Error(fmt::format("the label '{}' is a special symbol of every dictionary; rename it", name));
}

Token class_token(std::string_view name, const Dictionary& classes) {
  if (const auto token = classes.find(name)) return *token;
  std::vector<std::string> names;
  for (Token token = special_token_count; token < classes.size(); ++token)
    names.push_back(shown(classes.symbol(token)));
  throw Error(
      fmt::format("the label '{}' is not among those of training: {}", shown(name), list_some(names, 5)));
}

std::string regression_line(const std::vector<std::string_view>& cells, bool has_decimal_commas) {
  std::vector<double> values;
  for (const std::string_view cell : cells) {
    const std::string_view number = cell.substr(cell.starts_with('+') ? 1 : 0);
    const auto value = parse_number(has_decimal_commas ? replace_all(number, ",", ".") : number);
    if (!value || std::isnan(*value) || std::abs(*value) > std::numeric_limits<float>::max())
      throw Error(fmt::format("the label '{}' is not a finite number such as -1.5", shown(cell)));
    values.push_back(*value);
  }
  return fmt::format("{}\n", fmt::join(values, " "));
}

std::string answer_line(std::string_view cell, std::int64_t options, std::int64_t first_number) {
  const std::string letter = lower_case(cell);
  for (std::int64_t option = 0; option < options; ++option) {
    const bool is_its_letter = option < 26 && letter == std::string{static_cast<char>('a' + option)};
    if (is_its_letter || parse_number(cell) == static_cast<double>(first_number + option))
      return fmt::format("{}\n", option);
  }
  throw Error(
      fmt::format("the answer '{}' is none of the {} options: expected {} to {}, or a letter from A on. "
                  "--first-answer sets the number of the first option",
                  shown(cell), options, first_number, first_number + options - 1));
}

}  // namespace ckpt::train
