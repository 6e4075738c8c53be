#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ckpt::train {

/// Splits text as sacreBLEU does by default, by the rules of mteval-v13a.
std::vector<std::string> tokenize_13a(std::string_view text);

/// Joins tokens that Moses' tokeniser split, by its rules for English.
std::string detokenize_moses(std::string_view tokens);

}  // namespace ckpt::train
