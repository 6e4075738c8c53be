#include <fmt/format.h>

#include <algorithm>

#include "gguf/pre_tokenizers.h"
#include "gguf/tokens.h"
#include "support/strings.h"
#include "tokenizers/gguf.h"
#include "vocabulary/json_file.h"

namespace ckpt {
namespace gguf {
namespace {

using Json = TokenizerJson;

const std::vector<Value>& list_at(const Value& metadata, std::string_view key) {
  if (const Sequence* list = metadata[key].sequence()) return list->items;
  throw Error(fmt::format("it has no {}, so transformers would have no tokenizer", key));
}

class FileWriter {
 public:
  explicit FileWriter(const Value& metadata)
      : metadata_(metadata), kind_(metadata["tokenizer.ggml.model"].text().value_or("")) {
    if (!is_one_of(kind_, {sentencepiece_kind, byte_pair_kind, word_piece_kind}))
      throw Error(fmt::format("its tokenizer is {}, and ckpt knows only llama, gpt2 and bert",
                              repr(metadata["tokenizer.ggml.model"], 80)));
    read_tokens();
  }

  TokenizerFolder write() const {
    Json tokenizer = kind_ == sentencepiece_kind ? sentencepiece()
                     : kind_ == byte_pair_kind   ? byte_pairs()
                                                 : word_piece();
    tokenizer.update(
        {{"version", "1.0"}, {"post_processor", post_processor()}, {"added_tokens", Json::array()}});
    for (std::size_t id = 0; id < tokens_.size(); ++id) {
      const Token& token = tokens_[id];
      // The added ones too, or those after a gap would be numbered anew.
      tokenizer["model"]["vocab"][token.text] = id;
      const bool is_special = token.kind == Token::Kind::control || token.kind == Token::Kind::unknown;
      if (!is_special && token.kind != Token::Kind::user_defined) continue;
      tokenizer["added_tokens"].push_back({{"id", id},
                                           {"content", token.text},
                                           {"special", is_special},
                                           {"normalized", false},
                                           {"single_word", false},
                                           {"lstrip", false},
                                           {"rstrip", strips_after(token)}});
    }
    return {{{"tokenizer.json", tokenizer.dump()}, {"tokenizer_config.json", settings().dump(2) + '\n'}},
            {{"bos_token_id", value_of(id_of("bos_token"))},
             {"eos_token_id", stop_ids()},
             {"pad_token_id", value_of(id_of("pad_token"))}}};
  }

 private:
  using Id = std::optional<std::int64_t>;

  static Value value_of(Id id) { return id ? Value(*id) : Value(); }

  void read_tokens() {
    const std::vector<Value>& texts = list_at(metadata_, "tokenizer.ggml.tokens");
    const std::vector<Value>& kinds = list_at(metadata_, "tokenizer.ggml.token_type");
    const std::vector<Value>& scores =
        kind_ == sentencepiece_kind ? list_at(metadata_, "tokenizer.ggml.scores") : kinds;
    if (kinds.size() != texts.size() || scores.size() != texts.size())
      throw Error("its lists of tokens, types and scores differ in length");
    for (std::size_t id = 0; id < texts.size(); ++id) {
      Token& token = tokens_.emplace_back(Token{std::string(texts[id].text().value_or("")),
                                                static_cast<float>(scores[id].number().value_or(0)),
                                                static_cast<Token::Kind>(kinds[id].integer().value_or(1))});
      if (kind_ != word_piece_kind || token.kind != Token::Kind::normal) continue;
      if (token.text.starts_with(SentencePieceFile::space)) {
        token.text.erase(0, SentencePieceFile::space.size());
      } else if (!token.text.starts_with('[') || !token.text.ends_with(']')) {
        token.text.insert(0, "##");
      }
    }
    while (!tokens_.empty() && tokens_.back().kind == Token::Kind::unused) tokens_.pop_back();
  }

  Id id_at(std::string_view key) const {
    const Id id = metadata_[key].integer();
    return id >= 0 && id < std::ssize(tokens_) ? id : std::nullopt;
  }

  Id id_of(std::string_view role) const {
    if (const Id id = id_at(std::ranges::find(special_tokens, role, &SpecialToken::role)->key)) return id;
    // Early files name BERT's first token so.
    return role == "bos_token" ? id_at("tokenizer.ggml.cls_token_id") : std::nullopt;
  }

  Json text_of(Id id) const { return id ? Json(tokens_[*id].text) : Json(); }

  bool flag(std::string_view name, bool usual) const {
    return metadata_[fmt::format("tokenizer.ggml.{}", name)].boolean().value_or(usual);
  }

  /// As llama.cpp decides it.
  bool strips_after(const Token& token) const {
    const std::string name = lower_case(metadata_["general.name"].text().value_or(""));
    return (contains(name, "phi-3") || contains(name, "phi3")) &&
           !is_one_of(token.text, {"<unk>", "<s>", "<|endoftext|>"});
  }

  Json sentencepiece() const {
    const std::string mark(SentencePieceFile::space);
    Json normalizers =
        Json::array({{{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", mark}}});
    Json decoders = Json::array({{{"type", "Replace"}, {"pattern", {{"String", mark}}}, {"content", " "}},
                                 {{"type", "ByteFallback"}},
                                 {{"type", "Fuse"}}});
    if (flag("add_space_prefix", true)) {
      normalizers.insert(normalizers.begin(), Json{{"type", "Prepend"}, {"prepend", mark}});
      decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
    }
    Json merges = Json::array();
    for (const auto& [left, right] : merges_of_pieces(tokens_)) merges.push_back(left + ' ' + right);
    return {{"normalizer", {{"type", "Sequence"}, {"normalizers", std::move(normalizers)}}},
            {"pre_tokenizer", nullptr},
            {"decoder", {{"type", "Sequence"}, {"decoders", std::move(decoders)}}},
            {"model",
             {{"type", "BPE"},
              {"unk_token", text_of(id_of("unk_token"))},
              {"fuse_unk", true},
              {"byte_fallback", true},
              {"merges", std::move(merges)}}}};
  }

  const PreTokenizer& pre_tokenizer() const {
    const Value name = metadata_["tokenizer.ggml.pre"];
    const auto found = std::ranges::find(pre_tokenizers(), name.text().value_or(""), &PreTokenizer::name);
    if (found == pre_tokenizers().end())
      throw Error(fmt::format("its pre-tokenizer is {}, which ckpt does not know", repr(name, 80)));
    return *found;
  }

  Json byte_pairs() const {
    const PreTokenizer& known = pre_tokenizer();
    const Json bytes{{"type", "ByteLevel"},
                     {"add_prefix_space", false},
                     {"trim_offsets", true},
                     {"use_regex", known.pattern.empty()}};
    Json steps = Json::array();
    if (known.splits_digits) steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
    if (!known.pattern.empty()) {
      steps.push_back({{"type", "Split"},
                       {"pattern", {{"Regex", known.pattern}}},
                       {"behavior", "Isolated"},
                       {"invert", false}});
    }
    steps.push_back(bytes);
    Json merges = Json::array();
    for (const Value& merge : list_at(metadata_, "tokenizer.ggml.merges"))
      merges.push_back(merge.text().value_or(""));
    return {
        {"normalizer", known.composes ? Json{{"type", "NFC"}} : Json()},
        {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", std::move(steps)}}},
        {"decoder", bytes},
        {"model", {{"type", "BPE"}, {"ignore_merges", known.ignores_merges}, {"merges", std::move(merges)}}}};
  }

  Json word_piece() const {
    return {{"normalizer",
             {{"type", "BertNormalizer"},
              {"clean_text", true},
              {"handle_chinese_chars", true},
              {"strip_accents", nullptr},
              {"lowercase", true}}},
            {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
            {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}},
            {"model",
             {{"type", "WordPiece"},
              {"unk_token", id_of("unk_token") ? text_of(id_of("unk_token")) : "[UNK]"},
              {"continuing_subword_prefix", "##"},
              {"max_input_chars_per_word", 100}}}};
  }

  Json post_processor() const {
    const bool is_bert = kind_ == word_piece_kind;
    // Where the file is silent, llama.cpp opens the texts of Llama's and Mistral's tokenizers.
    const bool usually_opens = kind_ != byte_pair_kind || pre_tokenizer().ignores_merges;
    const Id opening = is_bert || flag("add_bos_token", usually_opens) ? id_of("bos_token") : std::nullopt;
    const Id closing = is_bert                        ? id_of("sep_token")
                       : flag("add_eos_token", false) ? id_of("eos_token")
                                                      : std::nullopt;
    Json processor{{"type", "TemplateProcessing"}, {"special_tokens", Json::object()}};
    const auto add_token = [&](Json& parts, Id id, int segment) {
      if (!id) return;
      const std::string& text = tokens_[*id].text;
      parts.push_back({{"SpecialToken", {{"id", text}, {"type_id", segment}}}});
      processor["special_tokens"][text] = {
          {"id", text}, {"ids", Json::array({*id})}, {"tokens", Json::array({text})}};
    };
    Json parts;
    for (const int segment : {0, 1}) {
      if (segment == 0 || !is_bert) add_token(parts, opening, segment);
      parts.push_back({{"Sequence", {{"id", segment == 0 ? "A" : "B"}, {"type_id", segment}}}});
      add_token(parts, closing, segment);
      processor[segment == 0 ? "single" : "pair"] = parts;
    }
    return processor;
  }

  Json chat_templates() const {
    Json named = Json::array();
    if (const Value usual = metadata_["tokenizer.chat_template"]; usual.text())
      named.push_back({{"name", "default"}, {"template", *usual.text()}});
    const Sequence* others = metadata_["tokenizer.chat_templates"].sequence();
    if (!others) return named.empty() ? Json() : named.front()["template"];
    for (const Value& other : others->items) {
      const std::string_view name = other.text().value_or("");
      if (const Value text = metadata_[fmt::format("tokenizer.chat_template.{}", name)]; text.text())
        named.push_back({{"name", name}, {"template", *text.text()}});
    }
    return named;
  }

  Json settings() const {
    const bool is_bert = kind_ == word_piece_kind;
    Json result{{"tokenizer_class", is_bert ? "BertTokenizer" : "PreTrainedTokenizerFast"},
                {"clean_up_tokenization_spaces", false}};
    if (!is_bert) result["model_input_names"] = Json::array({"input_ids", "attention_mask"});
    for (const SpecialToken& special : special_tokens) {
      const std::string role(is_bert && special.role == "bos_token" ? "cls_token" : special.role);
      if (!is_bert || role != "eos_token") result[role] = text_of(id_of(special.role));
    }
    if (Json templates = chat_templates(); !templates.is_null())
      result["chat_template"] = std::move(templates);
    return result;
  }

  /// Those at which llama.cpp ends a generation.
  Value stop_ids() const {
    std::vector<Id> ids{id_of("eos_token"), id_at(stop_keys[0]), id_at(stop_keys[1])};
    for (std::size_t id = 0; id < tokens_.size(); ++id) {
      if (std::ranges::count(usual_stops, tokens_[id].text) > 0) ids.emplace_back(id);
    }
    std::vector<Value> distinct;
    for (auto id = ids.begin(); id != ids.end(); ++id) {
      if (*id && std::find(ids.begin(), id, *id) == id) distinct.emplace_back(**id);
    }
    return distinct.empty()       ? Value()
           : distinct.size() == 1 ? distinct.front()
                                  : make_list(std::move(distinct));
  }

  Value metadata_;
  std::string kind_;
  std::vector<Token> tokens_;
};

}  // namespace
}  // namespace gguf

TokenizerFolder tokenizer_from_gguf(const Value& metadata) try {
  return gguf::FileWriter(metadata).write();
} catch (const TokenizerJson::type_error&) {
  throw Error("one of its tokens or chat templates is not UTF-8, which a tokenizer.json cannot hold");
}

}  // namespace ckpt
