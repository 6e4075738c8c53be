#include "text/json_lines.h"

#include <nlohmann/json.hpp>

#include "ckpt/error.h"
#include "support/limits.h"
#include "tokenizers/words.h"

namespace ckpt::train {

bool is_json_object(std::string_view line) {
  return trimmed(line).starts_with('{') && nlohmann::ordered_json::accept(line);
}

std::vector<std::pair<std::string, std::string>> json_fields(std::string_view line) {
  using Json = nlohmann::ordered_json;
  if (!is_json_object(line)) throw Error("it is not one JSON object, as each line of JSON Lines must be");
  const auto limit_nesting = [](int depth, Json::parse_event_t, Json&) {
    check_nesting(depth);
    return true;
  };
  const Json object = Json::parse(line, limit_nesting);
  std::vector<std::pair<std::string, std::string>> fields;
  for (const auto& [key, value] : object.items())
    fields.emplace_back(key, value.is_string() ? value.get<std::string>()
                             : value.is_null() ? ""
                                               : value.dump());
  return fields;
}

}  // namespace ckpt::train
