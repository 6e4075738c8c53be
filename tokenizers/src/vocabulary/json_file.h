#pragma once

#include <nlohmann/json.hpp>

#include "ckpt/error.h"
#include "vocabulary/file_contents.h"

namespace ckpt {

using TokenizerJson = nlohmann::json;

TokenizerJson parse_tokenizer_json(std::string_view text);
Error json_failure(const std::filesystem::path& path, const TokenizerJson::exception& error);

/// Returns `use(json)`, and blames the file for whatever is not as that expects.
template <typename Use>
auto use_json(const NamedFile& file, Use use) {
  try {
    return blaming(file.path, [&] { return use(parse_tokenizer_json(file.contents)); });
  } catch (const TokenizerJson::exception& error) {
    throw json_failure(file.path, error);
  }
}

/// The object in a file of settings, or an empty one if there is no such file.
TokenizerJson settings_in(const TokenizerFiles& files, std::string_view name);

/// A token that a setting gives either as a string or as an object with `content`.
std::string token_content(const TokenizerJson& token);

/// The tokens of an object of tokens and ids, by id. Throws unless the ids are 0, 1, 2 and so on.
std::vector<std::string> symbols_by_id(const TokenizerJson& vocabulary);

}  // namespace ckpt
