#include "vocabulary/json_file.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "support/limits.h"

namespace ckpt {

TokenizerJson parse_tokenizer_json(std::string_view text) {
  // Copying a value recurses. The parser's own callback would do, but it takes quadratic time on a
  // vocabulary.
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (letter == '"') in_string = !in_string;
    if (letter == '\\') ++index;
    if (!in_string && (letter == '[' || letter == '{')) check_nesting(++depth);
    if (!in_string && (letter == ']' || letter == '}') && depth > 0) --depth;
  }
  return TokenizerJson::parse(text);
}

Error json_failure(const std::filesystem::path& path, const TokenizerJson::exception& error) {
  const std::string_view cause = error.what();
  return {path, "this is not the JSON of a tokenizer:" + printable(cause.substr(cause.find(']') + 1, 160))};
}

TokenizerJson settings_in(const TokenizerFiles& files, std::string_view name) {
  if (!files.has(name)) return TokenizerJson::object();
  return use_json(files.at(name), [](TokenizerJson settings) {
    if (!settings.is_object()) throw Error("expected an object of settings");
    return settings;
  });
}

std::string token_content(const TokenizerJson& token) {
  return (token.is_object() ? token.at("content") : token).get<std::string>();
}

std::vector<std::string> symbols_by_id(const TokenizerJson& vocabulary) {
  if (!vocabulary.is_object() || vocabulary.empty())
    throw Error("expected an object of tokens and their ids");
  std::vector<std::string> symbols(vocabulary.size());
  for (const auto& [symbol, id] : vocabulary.items()) {
    if (!id.is_number_unsigned() || id >= vocabulary.size() || symbol.empty()) {
      throw Error(fmt::format("expected tokens with the ids 0 to {}, but '{}' has {}", vocabulary.size() - 1,
                              printable(symbol), id.is_number() ? id.dump() : "no number"));
    }
    std::string& slot = symbols[id.get<std::size_t>()];
    if (!slot.empty())
      throw Error(fmt::format("'{}' and '{}' have the same id", printable(slot), printable(symbol)));
    slot = symbol;
  }
  return symbols;
}

}  // namespace ckpt
