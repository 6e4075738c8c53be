#include "vocabulary/byte_pair_rules.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "io/dictionary_file.h"
#include "io/text_file.h"
#include "vocabulary/json_file.h"

namespace ckpt {
namespace {

void set_symbols(BytePairRules& rules, std::vector<std::string> symbols) {
  rules.symbols = std::move(symbols);
  for (BytePairRules::Id id = 0; id < std::ssize(rules.symbols); ++id)
    rules.ids.emplace(rules.symbols[id], id);
}

void add_merge(BytePairRules& rules, const std::vector<std::string>& parts, std::int64_t rank) {
  if (parts.size() != 2) throw Error("expected two tokens with a space between them");
  const auto id_of = [&](const std::string& symbol) {
    const auto found = rules.ids.find(symbol);
    if (found != rules.ids.end()) return found->second;
    throw Error(fmt::format("'{}' is not in {}", printable(symbol), rules.path.string()),
                Hint{"the merges and the vocabulary must be of the same model"});
  };
  const BytePairRules::Id left = id_of(parts[0]);
  const BytePairRules::Id right = id_of(parts[1]);
  rules.merges[BytePairRules::pair(left, right)] = {static_cast<std::int32_t>(rank),
                                                    id_of(parts[0] + parts[1])};
}

void read_merges(BytePairRules& rules, const NamedFile& file) {
  std::int64_t number = 0;
  for_each_line(file.contents, [&](std::string_view line, bool) {
    if ((++number == 1 && line.starts_with("#version")) || trimmed(line).empty()) return;
    try {
      add_merge(rules, split_words(line), number);
    } catch (const Error& error) {
      throw Error(file.path, fmt::format("line {}: {}", number, error.cause()), Hint{error.hint()});
    }
  });
  if (rules.merges.empty()) throw Error(file.path, "it has no merges");
}

void add_special(BytePairRules& rules, std::string_view symbol) {
  const auto found = rules.ids.find(symbol);
  if (found != rules.ids.end() && std::ranges::count(rules.specials, symbol, &AddedToken::content) == 0)
    rules.specials.push_back({found->first, found->second, symbol == "<mask>"});
}

/// Other tokenizers keep the same files, but cut text by other rules.
void check_byte_level(const TokenizerJson& tokenizer) {
  const TokenizerJson& cutter = tokenizer.at("pre_tokenizer");
  if (!tokenizer.at("model").contains("merges") || !tokenizer.at("normalizer").is_null() ||
      cutter.is_null() || cutter.at("type") != "ByteLevel" || !cutter.value("use_regex", true) ||
      tokenizer.at("model").value("ignore_merges", false)) {
    throw Error("this tokenizer does not cut text as GPT-2, RoBERTa or SentencePiece do",
                Hint{"tokenize the text beforehand"});
  }
}

BytePairRules rules_in_tokenizer_json(const TokenizerFiles& files) {
  BytePairRules rules{.path = files.at("tokenizer.json").path};
  use_json(files.at("tokenizer.json"), [&](const TokenizerJson& tokenizer) {
    check_byte_level(tokenizer);
    set_symbols(rules, symbols_by_id(tokenizer.at("model").at("vocab")));
    for (std::int64_t rank = 0; const TokenizerJson& merge : tokenizer.at("model").at("merges")) {
      add_merge(
          rules,
          merge.is_string() ? split_words(merge.get<std::string>()) : merge.get<std::vector<std::string>>(),
          rank++);
    }
    rules.adds_leading_space = tokenizer.at("pre_tokenizer").value("add_prefix_space", false);
  });
  return rules;
}

/// As in transformers, the files of settings have the last word.
void apply_huggingface_settings(BytePairRules& rules, const TokenizerFiles& files) {
  for (const AddedToken& token : added_tokens(files)) {
    std::erase_if(rules.specials, [&](const AddedToken& known) { return known.content == token.content; });
    rules.specials.push_back(token);
    blaming(rules.path, [&] { append_added_tokens(rules.symbols, {token}); });
    rules.ids.emplace(token.content, token.id);
  }
  std::string end_of_text = "<|endoftext|>";
  if (files.has("tokenizer_config.json")) {
    use_json(files.at("tokenizer_config.json"), [&](const TokenizerJson& settings) {
      rules.adds_leading_space = settings.value("add_prefix_space", rules.adds_leading_space);
      if (!settings.value("eos_token", TokenizerJson()).is_null())
        end_of_text = token_content(settings.at("eos_token"));
    });
  }
  if (rules.numbers_like_a_dictionary() || !rules.ids.contains(end_of_text)) return;
  rules.end_of_text = rules.ids.at(end_of_text);
  add_special(rules, end_of_text);
}

}  // namespace

BytePairRules BytePairRules::read(const NamedFile& vocabulary, const NamedFile& merges) {
  BytePairRules rules{.path = vocabulary.path};
  set_symbols(rules, use_json(vocabulary, symbols_by_id));
  read_merges(rules, merges);
  if (rules.numbers_like_a_dictionary()) {
    for (const std::string_view symbol : special_symbols) add_special(rules, symbol);
    add_special(rules, "<mask>");
  }
  return rules;
}

BytePairRules BytePairRules::read(const TokenizerSpec& tokenizer, const std::filesystem::path& folder) {
  const TokenizerFiles files{tokenizer.files, folder};
  BytePairRules rules = tokenizer.model_file == "tokenizer.json"
                            ? rules_in_tokenizer_json(files)
                            : read(files.at(tokenizer.model_file), files.at("merges.txt"));
  if (tokenizer.is_from_huggingface) apply_huggingface_settings(rules, files);
  return rules;
}

bool BytePairRules::numbers_like_a_dictionary() const {
  return symbols.size() >= special_symbols.size() &&
         std::equal(special_symbols.begin(), special_symbols.end(), symbols.begin());
}

std::string BytePairRules::piece(Id id) const {
  if (id == end_of_text) return "</s>";
  return numbers_like_a_dictionary() ? symbols[id] : std::to_string(id);
}

}  // namespace ckpt
