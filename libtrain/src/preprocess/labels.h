#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/dictionary.h"

// Each function reads the label cells of one row, and throws what is wrong with them.
namespace ckpt::train {

/// Throws unless a line of dict.txt can hold `name`.
void check_class_name(std::string_view name);
Token class_token(std::string_view name, const Dictionary& classes);

/// The line of SPLIT.label for regression.
std::string regression_line(const std::vector<std::string_view>& cells, bool has_decimal_commas);

/// The line of SPLIT.label for ranking. The cell is a letter from A on, or a number from `first_number` on.
std::string answer_line(std::string_view cell, std::int64_t options, std::int64_t first_number);

}  // namespace ckpt::train
