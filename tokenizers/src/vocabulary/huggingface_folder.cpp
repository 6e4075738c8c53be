#include "vocabulary/huggingface_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "io/dictionary_file.h"
#include "support/strings.h"
#include "vocabulary/byte_pair_rules.h"
#include "vocabulary/json_file.h"
#include "vocabulary/sentencepiece_file.h"

namespace ckpt {
namespace {

using Symbols = std::vector<std::string>;

constexpr std::string_view usual_model_name = "sentencepiece.bpe.model";
constexpr std::array tokenizer_text_files{"tokenizer.json",
                                          "tokenizer_config.json",
                                          "special_tokens_map.json",
                                          "added_tokens.json",
                                          "vocab.json",
                                          "target_vocab.json",
                                          "merges.txt"};
constexpr std::array tokenizer_binary_files{"sentencepiece.bpe.model", "source.spm", "target.spm"};

/// M2M-100's files do not list its languages, whose tokens follow vocab.json in this order.
constexpr std::string_view m2m100_languages =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr "
    "ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or "
    "pa "
    "pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu";
constexpr std::string_view wmt21_languages = "en ha is ja cs ru zh de";

/// Moves the special tokens to the front. A symbol that dict.txt cannot hold keeps its row under another
/// name.
Vocabulary renumbered(const Symbols& symbols, TokenizerSpec tokenizer) {
  Vocabulary vocabulary{.tokenizer = std::move(tokenizer)};
  vocabulary.huggingface_specials.fill(Vocabulary::absent);
  std::unordered_set<std::string_view> seen;
  for (std::int32_t id = 0; id < std::ssize(symbols); ++id) {
    const std::string& symbol = symbols[id];
    const auto special = std::ranges::find(special_symbols, symbol) - special_symbols.begin();
    if (!seen.insert(symbol).second || symbol.empty() || symbol.find_first_of(" \t\r\n") != symbol.npos) {
      vocabulary.append(fmt::format("madeupword_{}", id));
    } else if (special < std::ssize(special_symbols)) {
      vocabulary.huggingface_specials.at(special) = id;
    } else {
      vocabulary.append(symbol);
    }
  }
  return vocabulary;
}

TokenizerSpec spec_of(const TokenizerFiles& files, Subwords subwords, std::string_view model_file) {
  return {.subwords = subwords,
          .files = files.contents,
          .model_file = std::string(model_file),
          .is_from_huggingface = true};
}

Vocabulary byte_level_vocabulary(const TokenizerFiles& files) {
  TokenizerSpec spec =
      spec_of(files, Subwords::byte_level, files.has("tokenizer.json") ? "tokenizer.json" : "vocab.json");
  const BytePairRules rules = BytePairRules::read(spec, files.folder);
  Symbols pieces;
  pieces.reserve(rules.symbols.size());
  for (BytePairRules::Id id = 0; id < std::ssize(rules.symbols); ++id) pieces.push_back(rules.piece(id));
  return renumbered(pieces, std::move(spec));
}

Vocabulary sentencepiece_vocabulary(const TokenizerFiles& files, std::string_view model_file,
                                    Symbols symbols) {
  TokenizerSpec spec = spec_of(files, Subwords::sentencepiece, model_file);
  SentencePieceFile::read(spec, files.folder);
  const std::vector<AddedToken> added = added_tokens(files);
  blaming(files.folder, [&] { append_added_tokens(symbols, added); });
  std::ranges::transform(symbols, symbols.begin(), fairseq_spelling);
  return renumbered(symbols, std::move(spec));
}

ModelText marian_text(const TokenizerFiles& files) {
  const bool is_separate = settings_in(files, "tokenizer_config.json")["separate_vocabs"] == true;
  const auto side = [&](std::string_view model, std::string_view symbols) {
    return sentencepiece_vocabulary(files, model, use_json(files.at(symbols), symbols_by_id));
  };
  return {side("source.spm", "vocab.json"),
          side("target.spm", is_separate ? "target_vocab.json" : "vocab.json")};
}

Symbols m2m100_symbols(const TokenizerFiles& files) {
  Symbols symbols = use_json(files.at("vocab.json"), symbols_by_id);
  const bool is_wmt21 = settings_in(files, "tokenizer_config.json")["language_codes"] == "wmt21";
  for (const std::string_view language : split(is_wmt21 ? wmt21_languages : m2m100_languages, " "))
    symbols.push_back(fmt::format("__{}__", language));
  return symbols;
}

/// XLM-R, mBART and NLLB number the pieces as fairseq did, then any languages, then <mask>.
Symbols fairseq_style_symbols(const TokenizerFiles& files) {
  Symbols symbols(special_symbols.begin(), special_symbols.end());
  for (auto& piece : SentencePieceFile::read(files.at(usual_model_name)).pieces)
    if (std::ranges::count(special_symbols, piece.text) == 0) symbols.push_back(std::move(piece.text));
  const std::size_t pieces = symbols.size();
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
    if (!files.has(name) || symbols.size() > pieces) continue;
    use_json(files.at(name), [&](const TokenizerJson& settings) {
      for (const TokenizerJson& token : settings.value("additional_special_tokens", TokenizerJson()))
        if (fairseq_spelling(token_content(token)) != token_content(token))
          symbols.push_back(token_content(token));
    });
  }
  symbols.emplace_back("<mask>");
  return symbols;
}

Vocabulary vocabulary_in_tokenizer_json(const TokenizerFiles& files) {
  std::string kind;
  Symbols symbols = use_json(files.at("tokenizer.json"), [&](const TokenizerJson& tokenizer) {
    const TokenizerJson& model = tokenizer.at("model");
    const TokenizerJson& cutter = tokenizer.at("pre_tokenizer");
    Symbols listed;
    if (model.value("type", "") == "WordLevel" && tokenizer.at("normalizer").is_null() && !cutter.is_null() &&
        cutter.at("type") == "WhitespaceSplit") {
      kind = "words";
    } else if (contains(cutter.dump(), "Metaspace")) {
      kind = "pieces";
    } else {
      return listed;
    }
    if (model.at("vocab").is_object()) return symbols_by_id(model.at("vocab"));
    for (const TokenizerJson& entry : model.at("vocab")) listed.push_back(entry.at(0));
    return listed;
  });
  if (kind == "words") return renumbered(symbols, {});
  if (kind.empty()) return byte_level_vocabulary(files);
  return sentencepiece_vocabulary(files, files.has(usual_model_name) ? usual_model_name : "tokenizer.json",
                                  std::move(symbols));
}

std::optional<ModelText> text_in(const TokenizerFiles& files) {
  const auto on_both_sides = [](const Vocabulary& vocabulary) { return ModelText{vocabulary, vocabulary}; };
  if (files.has("source.spm")) return marian_text(files);
  if (files.has("tokenizer.json")) return on_both_sides(vocabulary_in_tokenizer_json(files));
  if (files.has(usual_model_name)) {
    return on_both_sides(sentencepiece_vocabulary(
        files, usual_model_name,
        files.has("vocab.json") ? m2m100_symbols(files) : fairseq_style_symbols(files)));
  }
  if (files.has("vocab.json")) return on_both_sides(byte_level_vocabulary(files));
  return std::nullopt;
}

/// A model may have more rows than its tokenizer has tokens, or lack the last, <mask>.
void fit_to_rows(Vocabulary& vocabulary, const TokenizerJson& rows, bool needs_mask) {
  if (!rows.is_number_unsigned() || rows > 1 << 24) return;
  const std::int64_t size =
      rows.get<std::int64_t>() + std::ranges::count(vocabulary.huggingface_specials, Vocabulary::absent);
  // transformers adds it to a vocab.json that has none, and the model has a row for it.
  if (needs_mask && vocabulary.size() + 1 == size && std::ranges::count(vocabulary.symbols, "<mask>") == 0)
    vocabulary.append("<mask>");
  vocabulary.pad_to(size);
  if (vocabulary.size() == size + 1 && vocabulary.symbols.back() == "<mask>") {
    vocabulary.symbols.pop_back();
    vocabulary.counts.pop_back();
  }
}

}  // namespace

std::optional<HuggingFaceText> huggingface_text_in(const TokenizerFiles& files) {
  std::optional<ModelText> text = text_in(files);
  if (!text) return std::nullopt;
  HuggingFaceText result{std::move(*text)};
  if (result.text.source.tokenizer.subwords == Subwords::byte_level) return result;
  for (const std::string& symbol : result.text.source.symbols)
    if (!language_of(symbol).empty()) result.languages.emplace_back(language_of(symbol));
  return result;
}

std::optional<HuggingFaceText> read_huggingface_text(const std::filesystem::path& folder) {
  return read_huggingface_text(*open_folder(folder));
}

std::optional<HuggingFaceText> read_huggingface_text(const InputFolder& folder) {
  FileContents contents;
  for (const char* name : tokenizer_text_files)
    if (has_file(folder, name)) contents[name] = read_text_file(folder, name);
  for (const char* name : tokenizer_binary_files)
    if (has_file(folder, name)) contents[name] = read_binary_file(*folder.open(name));
  std::optional<HuggingFaceText> result = huggingface_text_in({contents, folder.path()});
  if (!result) {
    for (const char* name : {"vocab.txt", "vocab-src.json", "spiece.model", "tokenizer.model"})
      if (has_file(folder, name))
        throw Error(folder.path() / name, "ckpt cannot run this kind of tokenizer",
                    Hint{"tokenize the text beforehand"});
    return result;
  }

  if (!has_file(folder, "config.json")) return result;
  // Python writes NaN into some, and their own reader will blame what else is wrong with them.
  TokenizerJson config = TokenizerJson::parse(read_text_file(folder, "config.json"), nullptr, false);
  if (!config.is_object()) return result;
  const bool has_two = config["share_encoder_decoder_embeddings"] == false;
  const bool needs_mask = config["model_type"] == "roberta" || config["model_type"] == "bart";
  fit_to_rows(result->text.source, config["vocab_size"], needs_mask);
  fit_to_rows(result->text.target, config[has_two ? "decoder_vocab_size" : "vocab_size"], needs_mask);
  return result;
}

}  // namespace ckpt
