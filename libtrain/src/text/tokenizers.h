#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ckpt::train {

/// Splits text as sacreBLEU does by default, by the rules of mteval-v13a.
std::vector<std::string> tokenize_13a(std::string_view text);

}  // namespace ckpt::train
