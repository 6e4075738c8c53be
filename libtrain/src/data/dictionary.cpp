#include "data/dictionary.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ckpt/text.h"

namespace ckpt::train {
namespace {

constexpr std::string_view padding_prefix = "madeupword";

}  // namespace

Dictionary::Dictionary() {
  for (const std::string_view symbol : special_symbols) append({std::string(symbol)});
}

Dictionary Dictionary::read(const std::filesystem::path& path) {
  Dictionary dictionary;
  for (Entry& entry : read_dictionary_file(path)) dictionary.append(std::move(entry));
  return dictionary;
}

Dictionary Dictionary::from_counts(const WordCounts& counts, const DictionaryLimits& limits) {
  Dictionary dictionary;
  std::vector<Entry> words;
  for (const auto& [word, count] : counts)
    if (count >= limits.min_count && !dictionary.find(word)) words.push_back({word, count});
  std::ranges::sort(words, [](const Entry& left, const Entry& right) {
    return std::tie(right.count, left.symbol) < std::tie(left.count, right.symbol);
  });
  for (Entry& word : words)
    if (limits.max_size <= 0 || dictionary.size() < limits.max_size) dictionary.append(std::move(word));

  for (int number = 0; dictionary.size() % limits.size_multiple != 0; ++number) {
    std::string filler = fmt::format("{}{:04}", padding_prefix, number);
    if (!dictionary.find(filler)) dictionary.append({std::move(filler)});
  }
  return dictionary;
}

void Dictionary::append(Entry entry) {
  tokens_[entry.symbol] = size();
  entries_.push_back(std::move(entry));
}

Token Dictionary::add(const std::string& symbol) {
  if (const auto token = find(symbol)) return *token;
  append({symbol});
  ++added_;
  return size() - 1;
}

bool Dictionary::is_filler(Token token) const { return symbol(token).starts_with(padding_prefix); }

void Dictionary::encode(std::string_view line, Tokens& tokens) const {
  for_each_word(line, [&](std::string_view word) { tokens.push_back(find(word).value_or(unk_token)); });
  tokens.push_back(eos_token);
}

std::string Dictionary::text() const {
  std::string text;
  for (const Entry& entry : entries_ | std::views::drop(special_token_count))
    text += fmt::format("{} {}{}\n", entry.symbol, entry.count, entry.overwrites ? overwrite_mark : "");
  return text;
}

std::string Dictionary::describe_size() const {
  const auto padding = std::ranges::count_if(
      entries_, [](const Entry& entry) { return entry.symbol.starts_with(padding_prefix); });
  const bool adds_only_mask = added_ == 1 && entries_.back().symbol == mask_symbol;
  return fmt::format("{} = {} special symbols + {} entries + {} padding + {}", format_count(size()),
                     special_token_count, format_count(size() - special_token_count - padding - added_),
                     padding, adds_only_mask ? mask_symbol : fmt::format("{} language tokens", added_));
}

bool Dictionary::same_symbols(const Dictionary& other) const {
  return std::ranges::equal(entries_, other.entries_, {}, &Entry::symbol, &Entry::symbol);
}

}  // namespace ckpt::train
