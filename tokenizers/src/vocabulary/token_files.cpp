#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "vocabulary/json_file.h"
#include "vocabulary/token_parts.h"
#include "vocabulary/token_table.h"

namespace ckpt {
namespace {

class TokenFileWriter {
 public:
  TokenFileWriter(const TokenTable& own, const TokenTable& next, const std::set<std::string>& added)
      : own_(own),
        next_(next),
        added_(added),
        ids_(next.ids()),
        model_tokens_(next.tokens.data(), next.model_size) {
    const TokenParts parts(TokenTable{.continuing_prefix = next.continuing_prefix});
    for (const auto& [left, right] : next.merges) {
      if (ids_.contains(left) && ids_.contains(right) && ids_.contains(parts.joined(left, right)))
        merges_.emplace_back(left, right);
    }
    for (const auto& [token, score] : next.scores) {
      if (!next.specials.contains(token) && score < 0) best_score_ = std::max(best_score_, score);
    }
  }

  FileContents run() const {
    FileContents files;
    for (const auto& [name, contents] : own_.files) {
      if (own_.pieces.contains(name)) {
        // With the rules of a tokenizer.json, the old model would only mislead.
        if (!next_.pieces.empty()) files[name] = sentencepiece(name);
      } else if (name == "vocab.txt") {
        for (const std::string& token : model_tokens_) files[name] += token + '\n';
      } else if (name == "merges.txt") {
        files[name] = contents.starts_with("#version") ? contents.substr(0, contents.find('\n') + 1) : "";
        for (const auto& [left, right] : merges_) files[name] += fmt::format("{} {}\n", left, right);
      } else {
        files[name] =
            use_json({name, contents}, [&, &file = name, &old = contents](const TokenizerJson& before) {
              const TokenizerJson after = rewritten(file, before);
              return after == before ? old : after.dump(2) + '\n';
            });
      }
    }
    if (!added_.empty() && !files.contains("tokenizer.json") && !files.contains("added_tokens.json") &&
        own_.pieces.empty())
      files["added_tokens.json"] = rewritten("added_tokens.json", TokenizerJson::object()).dump(2) + '\n';
    return files;
  }

 private:
  TokenizerJson vocabulary() const {
    TokenizerJson ids = TokenizerJson::object();
    for (std::size_t id = 0; id < model_tokens_.size(); ++id) {
      if (!model_tokens_[id].empty()) ids[model_tokens_[id]] = id;
    }
    return ids;
  }

  /// A new piece wins over the pieces that it could be cut into.
  double score_of(const std::string& token) const {
    for (const TokenTable* table : {&next_, &own_}) {
      if (table->scores.contains(token)) return table->scores.at(token);
    }
    return best_score_;
  }

  /// By id: the old entries, those that a new tokenizer.json brings, and one for each new token.
  std::map<std::int64_t, TokenizerJson> added_entries(const TokenizerJson& old) const {
    std::map<std::int64_t, TokenizerJson> entries;
    const auto add = [&](TokenizerJson entry) {
      const auto id = ids_.find(token_content(entry));
      entry.erase("id");
      if (id != ids_.end()) entries.emplace(id->second, std::move(entry));
    };
    for (const TokenizerJson& entry : old) add(entry);
    for (const TokenizerJson& entry : new_json_.value("added_tokens", TokenizerJson())) add(entry);
    for (const std::string& token : added_)
      add({{"content", token},
           {"single_word", false},
           {"lstrip", false},
           {"rstrip", false},
           {"normalized", false},
           {"special", false}});
    return entries;
  }

  /// A template or a processor repeats the ids of the tokens that it adds.
  void renumber_processor(TokenizerJson& step) const {
    if (!step.is_object()) return;
    for (const char* key : {"sep", "cls"}) {
      if (step.contains(key)) step[key][1] = id_of(step[key][0]);
    }
    if (step.contains("special_tokens")) {
      for (TokenizerJson& special : step["special_tokens"]) {
        for (std::size_t index = 0; index < special.at("tokens").size(); ++index)
          special["ids"][index] = id_of(special["tokens"][index], special["ids"][index]);
      }
    }
    if (!step.contains("processors")) return;
    for (TokenizerJson& inner : step["processors"]) renumber_processor(inner);
  }

  TokenizerJson id_of(const TokenizerJson& token, const TokenizerJson& otherwise = 0) const {
    const auto id = ids_.find(token.get<std::string>());
    return id == ids_.end() ? otherwise : TokenizerJson(id->second);
  }

  void rewrite_tokenizer_json(TokenizerJson& tokenizer) const {
    for (const char* key : {"normalizer", "pre_tokenizer", "decoder"}) {
      if (new_json_.contains(key)) tokenizer[key] = new_json_[key];
    }
    TokenizerJson& model = tokenizer.at("model");
    if (model.at("vocab").is_array()) {
      if (model["unk_id"].is_number_unsigned())
        model["unk_id"] = id_of(model["vocab"].at(model["unk_id"].get<std::size_t>()).at(0));
      model["vocab"].clear();
      for (const std::string& token : model_tokens_)
        model["vocab"].push_back(TokenizerJson::array({token, score_of(token)}));
    } else {
      model["vocab"] = vocabulary();
    }
    if (model.contains("merges")) {
      const bool has_pairs = !model["merges"].empty() && model["merges"][0].is_array();
      model["merges"].clear();
      for (const auto& [left, right] : merges_)
        model["merges"].push_back(has_pairs ? TokenizerJson::array({left, right})
                                            : TokenizerJson(fmt::format("{} {}", left, right)));
    }
    TokenizerJson added = TokenizerJson::array();
    for (auto& [id, entry] : added_entries(tokenizer["added_tokens"])) {
      entry["id"] = id;
      added.push_back(std::move(entry));
    }
    tokenizer["added_tokens"] = std::move(added);
    renumber_processor(tokenizer["post_processor"]);
    if (TokenizerJson& padding = tokenizer["padding"]; padding.is_object())
      padding["pad_id"] = id_of(padding.at("pad_token"), padding["pad_id"]);
  }

  TokenizerJson rewritten(const std::string& name, TokenizerJson json) const {
    if (name == "vocab.json") return vocabulary();
    if (name == "tokenizer.json") rewrite_tokenizer_json(json);
    if (name == "added_tokens.json") {
      for (const std::string& token : added_) json[token] = 0;
      for (const auto& [token, id] : json.items()) id = id_of(token, id);
    }
    if (name == "tokenizer_config.json" && json.contains("added_tokens_decoder")) {
      TokenizerJson decoder = TokenizerJson::object();
      for (auto& [id, entry] : added_entries(json["added_tokens_decoder"]))
        decoder[std::to_string(id)] = std::move(entry);
      json["added_tokens_decoder"] = std::move(decoder);
    }
    return json;
  }

  /// Where a tokenizer's ids are those of the pieces, or those plus one, they still are.
  std::string sentencepiece(const std::string& name) const {
    using Piece = SentencePieceFile::Piece;
    const bool is_own = next_.files.empty();
    const std::vector<Piece>& old = own_.pieces.at(name).pieces;
    const auto is_special = [](const Piece& piece) {
      return piece.kind == Piece::Kind::unknown || piece.kind == Piece::Kind::control;
    };
    std::vector<Piece> pieces(old.begin(), std::ranges::find_if_not(old, is_special));
    std::map<std::string, Piece> waiting;
    for (const Piece& piece : old) {
      if (is_special(piece) || piece.kind == Piece::Kind::user_defined) waiting.emplace(piece.text, piece);
    }
    for (Piece piece : (is_own ? next_.pieces.at(name) : next_.pieces.begin()->second).pieces) {
      if (piece.kind == Piece::Kind::unknown) piece.kind = Piece::Kind::control;
      waiting.emplace(piece.text, piece);
    }
    for (const Piece& piece : pieces) waiting.erase(piece.text);
    const WordMap<std::int64_t> old_ids = own_.ids();
    for (const std::string& token : model_tokens_) {
      if (auto known = waiting.extract(token)) {
        pieces.push_back(std::move(known.mapped()));
      } else if (is_own && !token.empty() && !old_ids.contains(token)) {
        pieces.push_back({token, 0, Piece::Kind::user_defined});
      }
    }
    for (const auto& [text, piece] : waiting) pieces.push_back(piece);
    return with_pieces(is_own ? own_.files.at(name) : next_.files.begin()->second, pieces);
  }

  const TokenTable& own_;
  const TokenTable& next_;
  const std::set<std::string>& added_;
  WordMap<std::int64_t> ids_;
  std::span<const std::string> model_tokens_;
  TokenizerJson new_json_ = settings_in({next_.files}, "tokenizer.json");
  MergeList merges_;
  double best_score_ = -100;
};

}  // namespace

FileContents rewrite_token_files(const TokenTable& own, const TokenTable& next,
                                 const std::set<std::string>& added) {
  return TokenFileWriter(own, next, added).run();
}

}  // namespace ckpt
