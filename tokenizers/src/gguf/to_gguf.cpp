#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "gguf/read_tokens.h"
#include "support/strings.h"
#include "tokenizers/gguf.h"

namespace ckpt {
namespace gguf {
namespace {

TokenizerJson settings_file(const InputFolder& folder, const std::string& name) {
  FileContents contents;
  if (has_file(folder, name)) contents[name] = read_text_file(folder, name);
  return settings_in({contents, folder.path()}, name);
}

TokenizerContents read_contents(const InputFolder& folder, std::size_t size) {
  if (has_file(folder, "tokenizer.json"))
    return read_tokenizer_json(
        {folder.path() / "tokenizer.json", read_binary_file(*folder.open("tokenizer.json"))}, size);
  if (has_file(folder, "tokenizer.model"))
    return read_sentencepiece(
        {folder.path() / "tokenizer.model", read_binary_file(*folder.open("tokenizer.model"))}, size);
  throw Error("GGUF needs the tokenizer, and the folder has no tokenizer.json or tokenizer.model",
              Hint{"add them with transformers' `tokenizer.save_pretrained(FOLDER)`"});
}

class KeyWriter {
 public:
  KeyWriter(const InputFolder& folder, const Value& config)
      : folder_(folder), config_(config), settings_(settings_file(folder, "tokenizer_config.json")) {
    auto [tokens, added] = read_contents(folder, static_cast<std::size_t>(*config["vocab_size"].integer()));
    tokens_ = std::move(tokens);
    for (AddedToken& token : added) added_[token.id] = std::move(token);
  }

  GgufTokenizer write() && {
    read_settings();
    for (const auto& [id, token] : added_) add_token(token);
    add_special_ids();
    add_stop_ids();
    add_stripping();
    add_chat_templates();
    add_tokens();
    return std::move(result_);
  }

 private:
  void set(std::string_view key, Value value) { result_.keys.set(key, std::move(value)); }
  void warn(const std::string& sentence) { result_.warnings.push_back(coded("tokenizer_differs", sentence)); }
  bool is_id(std::optional<std::int64_t> id) const { return id >= 0 && id < std::ssize(tokens_.list); }

  void read_settings() {
    if (!settings_.contains("added_tokens_decoder"))
      settings_.update(settings_file(folder_, "special_tokens_map.json"));
    const TokenizerJson listed = settings_.value("added_tokens_decoder", TokenizerJson::object());
    for (const auto& [id, entry] : listed.items()) {
      const auto number = static_cast<std::uint64_t>(parse_integer(id).value_or(-1));
      added_[number] = added_token(number, entry);
    }
    const TokenizerJson older = settings_file(folder_, "added_tokens.json");
    for (const auto& [text, id] : older.items()) added_.try_emplace(id, AddedToken{id, text});
    if (settings_.value("add_prefix_space", TokenizerJson()) == false) tokens_.adds_leading_space = false;
  }

  void add_token(const AddedToken& added) {
    if (added.id >= tokens_.list.size())
      return warn(fmt::format("the model has no embedding for the token {}, which is left out",
                              printable(added.text)));
    Token& token = tokens_.list[added.id];
    const bool is_sentencepiece = tokens_.kind == sentencepiece_kind;
    const bool has_marks = is_sentencepiece && contains(added.text, SentencePieceFile::space);
    // Text has spaces where such a token has marks, so it is merges that make it.
    if (has_marks && !added.is_special && token.text == added.text) return;
    if (token.text != added.text) token = {added.text, unmerged_score};
    if (token.kind == Token::Kind::normal)
      token.kind = added.is_special ? Token::Kind::control : Token::Kind::user_defined;
  }

  std::optional<std::int64_t> id_of(std::string_view role) const {
    if (const TokenizerJson named = settings_.value(std::string(role), TokenizerJson()); !named.is_null()) {
      const auto found = std::ranges::find(tokens_.list, token_content(named), &Token::text);
      if (found != tokens_.list.end()) return found - tokens_.list.begin();
    }
    const Value id = config_[fmt::format("{}_id", role)];
    return id.sequence() ? id["0"].integer() : id.integer();
  }

  /// transformers 5 goes by tokenizer.json where there is one, and transformers 4 by the setting.
  void settle_framing(std::optional<std::int64_t>& id, const char* setting, std::string_view role,
                      bool usual) {
    const TokenizerJson stated = settings_.value(setting, TokenizerJson());
    if (!has_file(folder_, "tokenizer.json")) {
      if (stated.is_boolean() ? stated == true : usual) id = id_of(role);
    } else if (stated.is_boolean() && stated != id.has_value()) {
      warn(fmt::format("{} in tokenizer_config.json contradicts tokenizer.json, which is followed", setting));
    }
    if (id && !is_id(id)) throw Error(fmt::format("its {} has the id {}, which the model lacks", role, *id));
    set(fmt::format("tokenizer.ggml.{}", setting), id.has_value());
  }

  void add_special_ids() {
    settle_framing(tokens_.opening, "add_bos_token", "bos_token", true);
    settle_framing(tokens_.closing, "add_eos_token", "eos_token", false);
    const bool is_word_piece = tokens_.kind == word_piece_kind;
    if (is_word_piece && (!tokens_.opening || !tokens_.closing))
      throw Error("its tokenizer does not put [CLS] and [SEP] around a text, and llama.cpp would");
    for (const auto& [key, role] : special_tokens) {
      // llama.cpp frames a text with just these.
      const bool closes = role == "eos_token" || (role == "sep_token" && is_word_piece);
      const auto frame = role == "bos_token" ? tokens_.opening : closes ? tokens_.closing : std::nullopt;
      const auto id = frame ? frame : id_of(role);
      if (!is_id(id)) continue;
      set(key, *id);
      Token& token = tokens_.list[*id];
      const bool is_unknown = role == "unk_token" && tokens_.kind == sentencepiece_kind;
      if (token.kind != Token::Kind::normal && is_unknown) token.kind = Token::Kind::unknown;
    }
  }

  /// A chat model may end its turn with any of several tokens.
  void add_stop_ids() {
    const TokenizerJson listed =
        settings_file(folder_, "generation_config.json").value("eos_token_id", TokenizerJson());
    std::vector<std::int64_t> ids{id_of("eos_token").value_or(-1)};
    for (const TokenizerJson& id : listed) ids.push_back(id);
    if (const Sequence* list = config_["eos_token_id"].sequence(); list && listed.is_null()) {
      for (const Value& id : list->items) ids.push_back(id.integer().value_or(-1));
    }
    std::vector<std::optional<std::int64_t>> written{
        Value(result_.keys)["tokenizer.ggml.eos_token_id"].integer()};
    for (const std::int64_t id : ids) {
      if (!is_id(id) ||
          std::ranges::count(written, id) + std::ranges::count(usual_stops, tokens_.list[id].text) > 0)
        continue;
      if (written.size() > stop_keys.size()) {
        warn(fmt::format("llama.cpp will not stop at the token {}", printable(tokens_.list[id].text)));
      } else {
        set(stop_keys[written.size() - 1], id);
      }
      written.emplace_back(id);
    }
  }

  /// llama.cpp drops the white space after special tokens if, and only if, the model's name says Phi-3.
  void add_stripping() {
    std::vector<std::string> stripping;
    std::vector<std::string> unruly;
    for (const auto& [id, token] : added_) {
      if (token.strips_right) stripping.push_back(printable(token.text));
      if (token.has_other_rules) unruly.push_back(printable(token.text));
    }
    const auto is_token = [&](const char* text) {
      return std::ranges::count(tokens_.list, text, &Token::text) > 0;
    };
    if (!stripping.empty() && config_["model_type"].text() == "phi3" &&
        std::ranges::all_of(std::array{"<unk>", "<s>", "</s>", "<|endoftext|>"}, is_token)) {
      set("general.name", "Phi-3");
    } else {
      unruly.insert(unruly.end(), stripping.begin(), stripping.end());
    }
    if (!unruly.empty())
      warn("llama.cpp has no rules for what stands beside these tokens: " + list_some(unruly));
  }

  void add_chat_templates() {
    std::map<std::string, std::string> templates;
    const TokenizerJson stated = settings_.value("chat_template", TokenizerJson());
    if (has_file(folder_, "chat_template.jinja")) {
      templates["default"] = read_text_file(folder_, "chat_template.jinja");
    } else if (stated.is_string()) {
      templates["default"] = stated;
    } else {
      for (const TokenizerJson& entry : stated) templates[entry.at("name")] = entry.at("template");
    }
    if (const std::string name = "additional_chat_templates";
        folder_.kind_of(name) == InputFolder::Kind::folder) {
      const InputFolderPtr more = folder_.subfolder(name);
      for (const std::filesystem::path file : more->list()) {
        if (file.extension() == ".jinja") templates[file.stem()] = read_text_file(*more, file);
      }
    }
    std::vector<Value> names;
    for (const auto& [name, text] : templates) {
      set(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name, text);
      if (name != "default") names.emplace_back(name);
    }
    if (!names.empty()) set("tokenizer.chat_templates", make_list(std::move(names)));
  }

  /// WordPiece marks the pieces that continue a word, and llama.cpp those that start one.
  std::string spelling(const Token& token) const {
    if (tokens_.kind != word_piece_kind || token.kind != Token::Kind::normal) return token.text;
    const bool continues = token.text.starts_with("##") && token.text.size() > 2;
    return continues ? token.text.substr(2) : std::string(SentencePieceFile::space) + token.text;
  }

  void add_tokens() {
    std::vector<Value> texts;
    std::vector<Value> kinds;
    std::vector<Value> scores;
    std::unordered_map<std::string_view, std::size_t> ids;
    for (Token& token : tokens_.list) {
      const std::size_t id = texts.size();
      if (token.text.empty()) token = {fmt::format("[PAD{}]", id), unmerged_score, Token::Kind::unused};
      if (const auto [first, is_new] = ids.emplace(*texts.emplace_back(spelling(token)).text(), id); !is_new)
        throw Error(fmt::format("its tokens {} and {} are both {}", first->second, id, repr(texts.back())));
      kinds.emplace_back(static_cast<int>(token.kind));
      if (tokens_.kind == sentencepiece_kind) scores.emplace_back(double{token.score});
    }
    set("tokenizer.ggml.model", tokens_.kind);
    set("tokenizer.ggml.pre", tokens_.pre_tokenizer);
    set("tokenizer.ggml.tokens", make_list(std::move(texts)));
    set("tokenizer.ggml.token_type", make_list(std::move(kinds)));
    if (tokens_.kind == byte_pair_kind) set("tokenizer.ggml.merges", make_list(std::move(tokens_.merges)));
    if (tokens_.kind != sentencepiece_kind) return;
    set("tokenizer.ggml.scores", make_list(std::move(scores)));
    set("tokenizer.ggml.add_space_prefix", tokens_.adds_leading_space);
  }

  const InputFolder& folder_;
  Value config_;
  TokenizerJson settings_;
  Tokens tokens_;
  std::map<std::uint64_t, AddedToken> added_;
  GgufTokenizer result_;
};

}  // namespace
}  // namespace gguf

GgufTokenizer tokenizer_to_gguf(const InputFolder& folder, const Value& config) try {
  return gguf::KeyWriter(folder, config).write();
} catch (const TokenizerJson::exception& error) {
  throw json_failure(folder.path() / "tokenizer_config.json", error);
}

}  // namespace ckpt
