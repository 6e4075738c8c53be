#include "vocabulary/added_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ckpt/text.h"
#include "vocabulary/json_file.h"

namespace ckpt {
namespace {

/// In `shape`, `a` stands for a small letter and `A` for a capital.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char letter, char kind) {
    return kind == 'a' || kind == 'A' ? letter >= kind && letter < kind + 26 : letter == kind;
  });
}

}  // namespace

std::vector<AddedToken> added_tokens(const TokenizerFiles& files) {
  std::map<std::int32_t, AddedToken> by_id;
  const auto add = [&](const TokenizerJson& token, std::int32_t id) {
    by_id[id] = {token.at("content"), id, token.value("lstrip", false), token.value("rstrip", false)};
    if (id < 0 || by_id[id].content.empty()) throw Error("an added token is empty, or has a negative id");
  };
  if (files.has("added_tokens.json")) {
    use_json(files.at("added_tokens.json"), [&](const TokenizerJson& tokens) {
      for (const auto& [content, id] : tokens.items()) add({{"content", content}}, id);
    });
  }
  if (files.has("tokenizer.json")) {
    use_json(files.at("tokenizer.json"), [&](const TokenizerJson& tokenizer) {
      for (const TokenizerJson& token : tokenizer.at("added_tokens")) add(token, token.at("id"));
    });
  }
  if (files.has("tokenizer_config.json")) {
    use_json(files.at("tokenizer_config.json"), [&](const TokenizerJson& settings) {
      const TokenizerJson tokens = settings.value("added_tokens_decoder", TokenizerJson::object());
      for (const auto& [id, token] : tokens.items()) add(token, TokenizerJson::parse(id));
    });
  }
  std::vector<AddedToken> tokens;
  tokens.reserve(by_id.size());
  for (auto& entry : by_id) tokens.push_back(std::move(entry.second));
  return tokens;
}

void append_added_tokens(std::vector<std::string>& symbols, const std::vector<AddedToken>& added) {
  for (const AddedToken& token : added) {
    if (token.id == std::ssize(symbols)) symbols.push_back(token.content);
    if (token.id >= std::ssize(symbols) || symbols[token.id] != token.content) {
      throw Error(fmt::format("its added token '{}' has the id {}, which does not fit its vocabulary of {}",
                              printable(token.content), token.id, symbols.size()));
    }
  }
}

std::string fairseq_spelling(std::string_view token) {
  if (has_shape(token, "aa_AA")) return fmt::format("[{}]", token);
  return has_shape(token, "aaa_Aaaa") ? fmt::format("__{}__", token) : std::string(token);
}

std::string transformers_spelling(std::string_view symbol) {
  const bool differs = has_shape(symbol, "[aa_AA]") || has_shape(symbol, "__aaa_Aaaa__");
  return std::string(differs ? language_of(symbol) : symbol);
}

std::string_view language_of(std::string_view symbol) {
  if (has_shape(symbol, "[aa_AA]")) return symbol.substr(1, symbol.size() - 2);
  const bool is_token = symbol.size() > 5 && has_shape(symbol.substr(0, 4), "__aa") && symbol.ends_with("__");
  return is_token ? symbol.substr(2, symbol.size() - 4) : std::string_view();
}

}  // namespace ckpt
