#include "data/dictionary.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"

namespace ckpt::train {
namespace {

bool is_made_up(std::string_view symbol) { return symbol.starts_with("madeupword"); }

}  // namespace

Dictionary::Dictionary(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  // Of two rows of one symbol, the later has taken it over.
  for (Token token = 0; token < size(); ++token) tokens_[symbol(token)] = token;
}

Dictionary Dictionary::read(const std::filesystem::path& path) { return Dictionary(read_vocabulary(path)); }

Dictionary Dictionary::from_counts(const WordCounts& counts, const DictionaryLimits& limits) {
  Vocabulary vocabulary;
  std::vector<std::pair<std::int64_t, std::string_view>> words;
  for (const auto& [word, count] : counts)
    if (count >= limits.min_count && std::ranges::count(vocabulary.symbols, word) == 0)
      words.emplace_back(-count, word);
  std::ranges::sort(words);
  for (const auto& [negated_count, word] : words)
    if (limits.max_size <= 0 || vocabulary.size() < limits.max_size)
      vocabulary.append(std::string(word), -negated_count);
  vocabulary.pad_to(limits.padded(vocabulary.size()));
  return Dictionary(std::move(vocabulary));
}

Token Dictionary::add(const std::string& symbol) {
  if (const auto token = find(symbol)) return *token;
  tokens_[symbol] = size();
  vocabulary_.append(symbol);
  ++added_;
  return size() - 1;
}

bool Dictionary::is_filler(Token token) const { return is_made_up(symbol(token)); }

void Dictionary::encode(std::string_view line, Tokens& tokens) const {
  for_each_word(line, [&](std::string_view word) { tokens.push_back(find(word).value_or(unk_token)); });
  tokens.push_back(eos_token);
}

std::string Dictionary::describe_size() const {
  const auto padding = std::ranges::count_if(vocabulary_.symbols, is_made_up);
  const bool adds_only_mask = added_ == 1 && vocabulary_.symbols.back() == mask_symbol;
  return fmt::format("{} = {} special symbols + {} entries + {} padding + {}", format_count(size()),
                     special_token_count, format_count(size() - special_token_count - padding - added_),
                     padding, adds_only_mask ? mask_symbol : fmt::format("{} language tokens", added_));
}

std::optional<Token> first_disagreement(const Vocabulary& left, const Vocabulary& right) {
  const auto [own, other] = std::ranges::mismatch(
      left.symbols, right.symbols,
      [](const auto& a, const auto& b) { return a == b || is_made_up(a) || is_made_up(b); });
  if (own == left.symbols.end() || other == right.symbols.end()) return std::nullopt;
  return static_cast<Token>(own - left.symbols.begin());
}

}  // namespace ckpt::train
