#include "vocabulary/token_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/dictionary_file.h"
#include "io/text_file.h"
#include "support/strings.h"
#include "vocabulary/added_tokens.h"
#include "vocabulary/json_file.h"

namespace ckpt {
namespace {

using TableAlgorithm = TokenTable::Algorithm;

bool is_sentencepiece_name(std::string_view name) {
  return name.ends_with(".model") || name.ends_with(".spm");
}

void put_token(std::vector<std::string>& tokens, std::int64_t id, const std::string& token) {
  constexpr std::int64_t most = 1 << 24;
  if (id < 0 || id >= most) throw Error(fmt::format("it gives a token the id {}", id));
  tokens.resize(std::max<std::size_t>(tokens.size(), id + 1));
  if (!tokens[id].empty() && tokens[id] != token)
    throw Error(fmt::format("its files give the id {} to both '{}' and '{}'", id, tokens[id], token));
  tokens[id] = token;
}

std::vector<std::string> tokens_by_id(const TokenizerJson& vocabulary) {
  if (!vocabulary.is_object()) throw Error("expected an object of tokens and their ids");
  std::vector<std::string> tokens;
  for (const auto& [token, id] : vocabulary.items()) put_token(tokens, id.get<std::int64_t>(), token);
  return tokens;
}

void add_merge_line(MergeList& merges, std::string_view line) {
  const std::vector<std::string_view> parts = split(line, " ");
  if (parts.size() > 1 && !line.starts_with("#version")) merges.emplace_back(parts[0], parts[1]);
}

void read_json_model(TokenTable& table, const TokenizerJson& tokenizer) {
  const TokenizerJson& model = tokenizer.at("model");
  const auto text_of = [&](const char* key) {
    return model.contains(key) && model[key].is_string() ? model[key].get<std::string>() : "";
  };
  table.is_byte_level = contains(tokenizer.value("pre_tokenizer", TokenizerJson()).dump(), "ByteLevel");
  if (model.at("vocab").is_array()) {
    table.algorithm = TableAlgorithm::unigram;
    for (const TokenizerJson& entry : model["vocab"])
      table.scores[table.tokens.emplace_back(entry.at(0))] = entry.at(1);
    if (const TokenizerJson id = model.value("unk_id", TokenizerJson());
        id.is_number_unsigned() && id < table.tokens.size())
      table.specials.insert(table.tokens[id.get<std::size_t>()]);
    return;
  }
  table.tokens = tokens_by_id(model["vocab"]);
  table.specials.insert(text_of("unk_token"));
  table.algorithm = model.contains("merges") ? TableAlgorithm::bpe : TableAlgorithm::words;
  if (table.algorithm == TableAlgorithm::words) return;
  table.continuing_prefix = text_of("continuing_subword_prefix");
  table.end_suffix = text_of("end_of_word_suffix");
  for (const TokenizerJson& merge : model["merges"]) {
    if (merge.is_string()) {
      add_merge_line(table.merges, merge.get<std::string>());
    } else {
      table.merges.emplace_back(merge.at(0), merge.at(1));
    }
  }
}

void read_vocab_json(TokenTable& table, const TokenizerFiles& files) {
  table.tokens = use_json(files.at("vocab.json"), tokens_by_id);
  if (!files.has("merges.txt")) return;
  table.algorithm = TableAlgorithm::bpe;
  for_each_line(files.at("merges.txt").contents,
                [&](std::string_view line, bool) { add_merge_line(table.merges, line); });
  if (std::ranges::any_of(table.tokens, [](const std::string& token) { return token.ends_with("</w>"); }))
    table.end_suffix = "</w>";
  table.is_byte_level = std::ranges::count(table.tokens, "\u0120") > 0;
}

void read_sentencepiece_tokens(TokenTable& table) {
  const auto& [name, model] = *table.pieces.begin();
  // XLM-R, mBART and NLLB number the pieces as fairseq did.
  const bool is_fairseq = name == "sentencepiece.bpe.model";
  if (is_fairseq) table.tokens.assign(special_symbols.begin(), special_symbols.end());
  for (const SentencePieceFile::Piece& piece : model.pieces) {
    if (!is_fairseq || std::ranges::count(special_symbols, piece.text) == 0)
      table.tokens.push_back(piece.text);
    table.scores[piece.text] = piece.score;
  }
}

void read_specials(TokenTable& table, const TokenizerFiles& files) {
  for (const AddedToken& added : added_tokens(files)) {
    blaming(files.folder, [&] { put_token(table.tokens, added.id, added.content); });
    table.specials.insert(added.content);
  }
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
    const TokenizerJson settings = settings_in(files, name);
    for (const auto& [key, value] : settings.items()) {
      const auto is_token = [](const TokenizerJson& token) {
        return token.is_string() || (token.contains("content") && token["content"].is_string());
      };
      if (key.ends_with("_token") && is_token(value))
        table.specials.insert(table.roles[key] = token_content(value));
      if (!key.ends_with("_special_tokens")) continue;
      for (const TokenizerJson& token : value) {
        if (is_token(token)) table.specials.insert(token_content(token));
      }
    }
  }
  for (const auto& [name, model] : table.pieces) {
    using Kind = SentencePieceFile::Piece::Kind;
    for (const auto& [text, score, kind] : model.pieces) {
      if (kind == Kind::unknown || kind == Kind::control || kind == Kind::user_defined)
        table.specials.insert(text);
    }
  }
  // A tokenizer's class has these as defaults, and Marian's takes `>>de<<` for a language.
  for (const std::string& token : table.tokens) {
    if (is_one_of(token, {"<s>", "<pad>", "</s>", "<unk>", "<mask>", "[PAD]", "[UNK]", "[CLS]", "[SEP]",
                          "[MASK]", "<|endoftext|>"}) ||
        (files.has("source.spm") && token.starts_with(">>") && token.ends_with("<<")))
      table.specials.insert(token);
  }
  const WordMap<std::int64_t> ids = table.ids();
  std::erase_if(table.specials, [&](const std::string& token) { return !ids.contains(token); });
}

/// A dictionary has a space before each count. SentencePiece's .vocab has a tab before each score.
TokenTable table_of_lines(const std::filesystem::path& path) {
  TokenTable table{.format = TokenList::Format::list};
  std::size_t with_spaces = 0;
  read_lines(path, [&](std::string_view line, std::int64_t) {
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    with_spaces += contains(line, " ") ? 1 : 0;
    table.tokens.emplace_back(line.substr(0, line.find('\t')));
  });
  if (2 * with_spaces >= table.tokens.size()) {
    table.format = TokenList::Format::dictionary;
    table.tokens.assign(special_symbols.begin(), special_symbols.end());
    for (DictionaryEntry& entry : read_dictionary_file(path)) table.tokens.push_back(std::move(entry.symbol));
  }
  table.model_size = table.tokens.size();
  return table;
}

}  // namespace

bool numbers_tokens(std::string_view file_name) {
  return !contains(file_name, "/") &&
         (is_sentencepiece_name(file_name) ||
          is_one_of(file_name, {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                                "added_tokens.json", "vocab.json", "vocab.txt", "merges.txt",
                                "target_vocab.json", "vocab-src.json", "vocab-tgt.json"}));
}

WordMap<std::int64_t> TokenTable::ids() const {
  WordMap<std::int64_t> result;
  for (std::int64_t id = 0; id < std::ssize(tokens); ++id) {
    if (!tokens[id].empty()) result[tokens[id]] = id;
  }
  return result;
}

TokenTable TokenTable::of_files(const TokenizerFiles& files) {
  if (files.has("target_vocab.json") || files.has("vocab-src.json"))
    throw Error(files.folder, "its tokenizer has two vocabularies",
                Hint{"--drop its files, and give --old-dict and --vocab-weight for one side"});
  TokenTable table{.files = files.contents};
  for (const auto& [name, contents] : files.contents) {
    if (is_sentencepiece_name(name)) table.pieces.emplace(name, SentencePieceFile::read(files.at(name)));
  }
  if (files.has("tokenizer.json")) {
    use_json(files.at("tokenizer.json"),
             [&](const TokenizerJson& tokenizer) { read_json_model(table, tokenizer); });
  } else if (files.has("vocab.json")) {
    read_vocab_json(table, files);
  } else if (files.has("vocab.txt")) {
    table.algorithm = Algorithm::words;
    for_each_line(files.at("vocab.txt").contents,
                  [&](std::string_view line, bool) { table.tokens.emplace_back(line); });
  } else if (!table.pieces.empty()) {
    read_sentencepiece_tokens(table);
  }
  if (table.tokens.empty()) throw Error(files.folder, "it holds no vocabulary of a tokenizer");
  if (table.algorithm == Algorithm::none && !table.pieces.empty())
    table.algorithm = table.pieces.begin()->second.algorithm == SentencePieceFile::Algorithm::bpe
                          ? Algorithm::bpe
                          : Algorithm::unigram;
  table.model_size = table.tokens.size();
  read_specials(table, files);
  return table;
}

TokenTable TokenTable::at(const std::filesystem::path& path) {
  FileContents contents;
  std::error_code ignored;
  if (is_directory(path, ignored)) {
    for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) {
      const std::string name = entry.path().filename().string();
      if (numbers_tokens(name))
        contents[name] = is_sentencepiece_name(name) ? read_binary_file(entry) : read_text_file(entry);
    }
    return of_files({contents, path});
  }
  const std::string name = path.filename().string();
  if (!is_sentencepiece_name(name) && !name.ends_with(".json")) return table_of_lines(path);
  if (is_sentencepiece_name(name)) {
    SentencePieceFile::read({path, contents["tokenizer.model"] = read_binary_file(path)});
  } else {
    std::string text = read_text_file(path);
    const bool is_whole = use_json({path, text}, [](const TokenizerJson& json) {
      return json.contains("model") && json["model"].is_object();
    });
    contents[is_whole ? "tokenizer.json" : "vocab.json"] = std::move(text);
    if (const auto merges = path.parent_path() / "merges.txt";
        !is_whole && name == "vocab.json" && exists(merges, ignored))
      contents["merges.txt"] = read_text_file(merges);
  }
  TokenTable table = of_files({contents, path.parent_path()});
  table.format = table.pieces.empty() ? TokenList::Format::json : TokenList::Format::sentencepiece;
  return table;
}

TokenList read_token_list(const std::filesystem::path& path) {
  TokenTable table = TokenTable::at(path);
  return {table.format, std::move(table.tokens)};
}

std::vector<std::string> tokens_in(const FileContents& files, const std::filesystem::path& folder) {
  return TokenTable::of_files({files, folder}).tokens;
}

}  // namespace ckpt
