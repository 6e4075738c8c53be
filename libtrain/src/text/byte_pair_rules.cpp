#include "text/byte_pair_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "data/dictionary.h"
#include "io/text_file.h"
#include "support/limits.h"

namespace ckpt::train {
namespace {

using Json = nlohmann::json;

/// Copying a value recurses.
bool limit_nesting(int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
  check_nesting(depth);
  return true;
}

/// Hands the file's contents to `use`, and blames the file for whatever is not as that expects.
template <typename Use>
void read_json(const std::filesystem::path& path, Use use) {
  std::string text;
  for (TextFile file(path); const auto block = file.next_block();) {
    file.check_encoding(*block);
    text += block->text;
  }
  try {
    blaming(path, [&] { use(Json::parse(text, limit_nesting)); });
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw Error(path, fmt::format("this is not the JSON of a byte-level BPE:{}",
                                  printable(cause.substr(cause.find(']') + 1, 160))));
  }
}

void set_vocabulary(BytePairRules& rules, const Json& vocabulary) {
  if (!vocabulary.is_object() || vocabulary.empty())
    throw Error("expected an object of tokens and their ids");
  rules.symbols.resize(vocabulary.size());
  for (const auto& [symbol, id] : vocabulary.items()) {
    if (!id.is_number_unsigned() || id >= vocabulary.size() || symbol.empty()) {
      throw Error(fmt::format("expected tokens with the ids 0 to {}, but '{}' has {}", vocabulary.size() - 1,
                              printable(symbol), id.is_number() ? id.dump() : "no number"));
    }
    std::string& slot = rules.symbols[id.get<std::size_t>()];
    if (!slot.empty())
      throw Error(fmt::format("'{}' and '{}' have the same id", printable(slot), printable(symbol)));
    slot = symbol;
    rules.tokens.emplace(symbol, id.get<Token>());
  }
}

void add_merge(BytePairRules& rules, const std::vector<std::string>& parts, std::int64_t rank) {
  if (parts.size() != 2) throw Error("expected two tokens with a space between them");
  const auto token = [&](const std::string& symbol) {
    const auto found = rules.tokens.find(symbol);
    if (found != rules.tokens.end()) return found->second;
    throw Error(fmt::format("'{}' is not in {}; the merges and the vocabulary must be of the same model",
                            printable(symbol), rules.path.string()));
  };
  const Token left = token(parts[0]);
  const Token right = token(parts[1]);
  rules.merges[BytePairRules::pair(left, right)] = {static_cast<std::int32_t>(rank),
                                                    token(parts[0] + parts[1])};
}

void read_merges(BytePairRules& rules, const std::filesystem::path& path) {
  read_lines(path, [&](std::string_view line, std::int64_t number) {
    try {
      if (number > 1 || !line.starts_with("#version")) add_merge(rules, split_words(line), number);
    } catch (const Error& error) {
      throw Error(path, fmt::format("line {}: {}", number, error.what()));
    }
  });
  if (rules.merges.empty()) throw Error(path, "it has no merges");
}

void add_special(BytePairRules& rules, std::string_view symbol) {
  if (const auto found = rules.tokens.find(symbol); found != rules.tokens.end())
    rules.specials.push_back({.token = found->second, .takes_space_before = symbol == mask_symbol});
}

/// Other tokenizers keep the same files, but cut text by other rules.
void check_kind(const Json& tokenizer) {
  const Json& cutter = tokenizer.at("pre_tokenizer");
  if (!tokenizer.at("model").contains("merges") || !tokenizer.at("normalizer").is_null() ||
      cutter.is_null() || cutter.at("type") != "ByteLevel" || !cutter.value("use_regex", true) ||
      tokenizer.at("model").value("ignore_merges", false)) {
    throw Error("this tokenizer does not cut text as GPT-2 and RoBERTa do; tokenise the text beforehand");
  }
}

void set_tokenizer(BytePairRules& rules, const Json& tokenizer) {
  check_kind(tokenizer);
  Json vocabulary = tokenizer.at("model").at("vocab");
  for (const Json& added : tokenizer.at("added_tokens")) {
    vocabulary[added.at("content").get<std::string>()] = added.at("id");
    rules.specials.push_back({added.at("id"), added.value("lstrip", false), added.value("rstrip", false)});
  }
  set_vocabulary(rules, vocabulary);
  for (std::int64_t rank = 0; const Json& merge : tokenizer.at("model").at("merges")) {
    add_merge(
        rules,
        merge.is_string() ? split_words(merge.get<std::string>()) : merge.get<std::vector<std::string>>(),
        rank++);
  }
  rules.adds_leading_space = tokenizer.at("pre_tokenizer").value("add_prefix_space", false);
}

}  // namespace

BytePairRules BytePairRules::read(const std::filesystem::path& vocabulary,
                                  const std::filesystem::path& merges) {
  BytePairRules rules{.path = vocabulary};
  read_json(vocabulary, [&](const Json& json) { set_vocabulary(rules, json); });
  read_merges(rules, merges);
  if (rules.numbers_like_a_dictionary()) {
    for (const std::string_view symbol : special_symbols) add_special(rules, symbol);
    add_special(rules, mask_symbol);
  }
  return rules;
}

BytePairRules BytePairRules::read_folder(const std::filesystem::path& folder) {
  if (!is_directory(folder)) throw Error(folder, "there is no such folder; download the model first");
  BytePairRules rules{.path = folder / "tokenizer.json"};
  if (exists(rules.path)) {
    read_json(rules.path, [&](const Json& json) { set_tokenizer(rules, json); });
  } else if (exists(folder / "vocab.json")) {
    rules = read(folder / "vocab.json", folder / "merges.txt");
    if (!rules.numbers_like_a_dictionary()) add_special(rules, "<|endoftext|>");
  } else {
    throw Error(folder, "it holds neither vocab.json with merges.txt nor tokenizer.json");
  }
  // As in transformers, this file has the last word.
  if (const auto settings = folder / "tokenizer_config.json"; exists(settings)) {
    read_json(settings, [&](const Json& json) {
      rules.adds_leading_space = json.value("add_prefix_space", rules.adds_leading_space);
    });
  }
  return rules;
}

bool BytePairRules::numbers_like_a_dictionary() const {
  return std::ranges::equal(symbols | std::views::take(special_token_count), special_symbols);
}

}  // namespace ckpt::train
