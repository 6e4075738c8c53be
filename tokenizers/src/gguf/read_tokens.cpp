#include "gguf/read_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "ckpt/text.h"
#include "gguf/pre_tokenizers.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::gguf {
namespace {

using Json = TokenizerJson;

Error too_many_tokens(std::size_t size) {
  return Error(fmt::format("it has tokens beyond the model's {}", format_count(size, "embedding")),
               Hint{"give the folder the model's own tokenizer"});
}

Error unknown_step(std::string_view what, const Json& step) {
  return Error(fmt::format("ckpt knows no way for llama.cpp to run its {}, {}", what,
                           printable(step.dump().substr(0, 300))));
}

/// Moves the vocabulary and the merges into `tokens` as they are parsed, since as JSON they would take
/// several times the memory. Returns the rest.
Json parse_into(Tokens& tokens, std::string_view text) {
  using Event = Json::parse_event_t;
  std::array<std::string, 4> keys;
  return Json::parse(text, [&](int depth, Event event, Json& item) {
    check_nesting(depth);
    if (event == Event::key && depth <= 3) keys.at(depth) = item;
    if (depth != 3 || keys[1] != "model") return true;
    if (keys[2] == "vocab" && event == Event::value) {
      if (item.get<std::uint64_t>() >= tokens.list.size()) throw too_many_tokens(tokens.list.size());
      Token& token = tokens.list[item.get<std::size_t>()];
      if (!token.text.empty()) throw Error("two of its tokens have the id " + item.dump());
      token.text = keys[3];
    } else if (keys[2] == "merges" && event == Event::value) {
      tokens.merges.emplace_back(item.get<std::string>());
    } else if (keys[2] == "merges" && event == Event::array_end) {
      tokens.merges.emplace_back(item.at(0).get<std::string>() + ' ' + item.at(1).get<std::string>());
    }
    return event == Event::array_start || !is_one_of(keys[2], {"vocab", "merges"});
  });
}

/// A normalizer, pre-tokenizer or post-processor as a list of plain steps.
std::vector<Json> steps_in(const Json& step) {
  if (step.is_null()) return {};
  if (step.at("type") != "Sequence") return {step};
  std::vector<Json> steps;
  for (const char* list : {"normalizers", "pretokenizers", "processors"}) {
    for (const Json& part : step.value(list, Json::array()))
      std::ranges::move(steps_in(part), back_inserter(steps));
  }
  return steps;
}

/// True if the step has each of these settings.
bool is_like(const Json& step, const Json& settings) {
  return std::ranges::all_of(
      settings.items(), [&](const auto& entry) { return step.value(entry.key(), Json()) == entry.value(); });
}

bool is_set(const Json& object, const char* key) {
  const Json value = object.value(key, Json());
  return !value.is_null() && value != Json("") && value != false && value != 0;
}

std::string_view byte_pair_pre_tokenizer(const Json& tokenizer) {
  for (const Json& step : steps_in(tokenizer.at("normalizer"))) {
    if (step.at("type") != "NFC") throw unknown_step("normalizer", step);
  }
  const std::vector<Json> steps = steps_in(tokenizer.at("pre_tokenizer"));
  const auto splits_by = [](const Json& step, std::string_view pattern) {
    return is_like(step, {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}}) &&
           (is_like(step, {{"behavior", "Isolated"}, {"invert", false}}) ||
            is_like(step, {{"behavior", "Removed"}, {"invert", true}}));
  };
  for (const PreTokenizer& known : pre_tokenizers()) {
    const bool has_pattern = !known.pattern.empty();
    if (steps.size() == (has_pattern || known.splits_digits ? 2 : 1) &&
        is_like(steps.back(), {{"type", "ByteLevel"}, {"add_prefix_space", false}}) &&
        steps.back().value("use_regex", true) != has_pattern &&
        (!has_pattern || splits_by(steps.front(), known.pattern)) &&
        (!known.splits_digits || is_like(steps.front(), {{"type", "Digits"}, {"individual_digits", true}})) &&
        known.ignores_merges == is_set(tokenizer.at("model"), "ignore_merges"))
      return known.name;
  }
  throw unknown_step("pre-tokenizer", tokenizer.at("pre_tokenizer"));
}

/// Whether a space goes before the text. Throws unless spaces become SentencePiece's mark, and that is all.
bool read_space_rules(const Json& tokenizer) {
  const std::string mark(SentencePieceFile::space);
  bool marks_spaces = false;
  bool adds_space = false;
  for (const Json& step : steps_in(tokenizer.at("normalizer"))) {
    const bool prepends = is_like(step, {{"type", "Prepend"}, {"prepend", mark}});
    const bool marks =
        is_like(step, {{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", mark}});
    if (!prepends && !marks) throw unknown_step("normalizer", step);
    (prepends ? adds_space : marks_spaces) = true;
  }
  for (const Json& step : steps_in(tokenizer.at("pre_tokenizer"))) {
    if (is_like(step, {{"type", "Metaspace"}, {"replacement", mark}, {"split", false}})) {
      marks_spaces = true;
      adds_space = adds_space || step.at("prepend_scheme") != "never";
    } else if (!marks_spaces || !is_like(step, {{"type", "Split"}, {"pattern", {{"String", " "}}}})) {
      throw unknown_step("pre-tokenizer", step);
    }
  }
  if (!marks_spaces) throw unknown_step("pre-tokenizer", tokenizer.at("pre_tokenizer"));
  return adds_space;
}

/// SentencePiece makes the piece of the highest score first, where a list of merges takes the earliest.
void score_by_merges(Tokens& tokens) {
  std::unordered_map<std::string_view, Token*> by_text;
  for (Token& token : tokens.list) {
    token.score = unmerged_score;
    by_text.emplace(token.text, &token);
    if (token.text.size() == 6 && token.text.starts_with("<0x") && token.text.ends_with('>'))
      token.kind = Token::Kind::byte;
  }
  float score = 0;
  for (const Value& merge : std::exchange(tokens.merges, {})) {
    const auto made = by_text.find(replace_all(*merge.text(), " ", ""));
    if (made != by_text.end() && made->second->score == unmerged_score) made->second->score = --score;
  }
}

void check_word_piece(const Json& tokenizer) {
  const Json& normalizer = tokenizer.at("normalizer");
  if (is_like(normalizer, {{"lowercase", false}}))
    throw Error("it tells capitals from small letters, and llama.cpp's WordPiece does not");
  if (!is_like(normalizer,
               {{"type", "BertNormalizer"}, {"clean_text", true}, {"handle_chinese_chars", true}}) ||
      is_like(normalizer, {{"strip_accents", false}}))
    throw unknown_step("normalizer", normalizer);
  if (tokenizer.at("pre_tokenizer") != Json{{"type", "BertPreTokenizer"}})
    throw unknown_step("pre-tokenizer", tokenizer.at("pre_tokenizer"));
}

void read_model(Tokens& tokens, const Json& tokenizer) {
  const Json& model = tokenizer.at("model");
  // Early files name no type.
  const std::string type = model.value("type", model.contains("merges") ? "BPE" : "WordPiece");
  if (type == "WordPiece" && model.value("continuing_subword_prefix", "") == "##") {
    tokens.kind = word_piece_kind;
    tokens.pre_tokenizer = "bert-bge";
    check_word_piece(tokenizer);
  } else if (type != "BPE" || is_set(model, "dropout") || is_set(model, "continuing_subword_prefix") ||
             is_set(model, "end_of_word_suffix")) {
    throw unknown_step("model", model);
  } else if (is_set(model, "byte_fallback")) {
    tokens.kind = sentencepiece_kind;
    tokens.adds_leading_space = read_space_rules(tokenizer);
    score_by_merges(tokens);
  } else {
    tokens.kind = byte_pair_kind;
    tokens.pre_tokenizer = byte_pair_pre_tokenizer(tokenizer);
  }
}

void read_post_processor(Tokens& tokens, const Json& step) {
  if (step.at("type") == "ByteLevel") return;
  if (step.at("type") == "BertProcessing" || step.at("type") == "RobertaProcessing") {
    tokens.opening = step.at("cls").at(1).get<std::int64_t>();
    tokens.closing = step.at("sep").at(1).get<std::int64_t>();
    return;
  }
  if (step.at("type") != "TemplateProcessing") throw unknown_step("post-processor", step);
  std::optional<std::int64_t>* place = &tokens.opening;
  for (const Json& part : step.at("single")) {
    if (part.contains("Sequence")) {
      place = &tokens.closing;
      continue;
    }
    const Json& ids =
        step.at("special_tokens").at(part.at("SpecialToken").at("id").get<std::string>()).at("ids");
    if (*place || ids.size() != 1) throw unknown_step("post-processor", step.at("single"));
    *place = ids.front().get<std::int64_t>();
  }
}

}  // namespace

AddedToken added_token(std::uint64_t id, const TokenizerJson& entry) {
  return {id, entry.at("content"), is_set(entry, "special"), is_set(entry, "rstrip"),
          is_set(entry, "lstrip") || is_set(entry, "single_word")};
}

TokenizerContents read_tokenizer_json(const NamedFile& file, std::size_t size) try {
  return blaming(file.path, [&] {
    TokenizerContents contents{{.list = std::vector<Token>(size)}};
    const Json tokenizer = parse_into(contents.tokens, file.contents);
    read_model(contents.tokens, tokenizer);
    for (const Json& step : steps_in(tokenizer.at("post_processor")))
      read_post_processor(contents.tokens, step);
    for (const Json& entry : tokenizer.at("added_tokens"))
      contents.added.push_back(added_token(entry.at("id"), entry));
    return contents;
  });
} catch (const Json::exception& error) {
  throw json_failure(file.path, error);
}

TokenizerContents read_sentencepiece(const NamedFile& file, std::size_t size) {
  SentencePieceFile model = SentencePieceFile::read(file);
  return blaming(file.path, [&] {
    if (model.algorithm != SentencePieceFile::Algorithm::bpe || !model.falls_back_to_bytes ||
        !model.character_map.empty() || model.merges_spaces)
      throw Error("llama.cpp runs SentencePiece only as BPE that falls back to bytes and normalizes nothing");
    if (model.pieces.size() > size) throw too_many_tokens(size);
    model.pieces.resize(size);
    return TokenizerContents{{.kind = sentencepiece_kind,
                              .list = std::move(model.pieces),
                              .adds_leading_space = model.adds_leading_space}};
  });
}

}  // namespace ckpt::gguf
