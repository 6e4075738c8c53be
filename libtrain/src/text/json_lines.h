#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ckpt::train {

/// True if `line` is one JSON object, as each line of JSON Lines is.
bool is_json_object(std::string_view line);

/// Its keys and values, in order. A string stands for itself, null for nothing, and others for their JSON.
std::vector<std::pair<std::string, std::string>> json_fields(std::string_view line);

}  // namespace ckpt::train
