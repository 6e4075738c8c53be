#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/tokens.h"
#include "tokenizers/vocabulary.h"
#include "tokenizers/words.h"

namespace ckpt::train {

using WordCounts = WordMap<std::int64_t>;

/// What RoBERTa's tasks append to a dictionary.
constexpr const char* mask_symbol = "<mask>";

/// Which of the counted words enter a dictionary.
struct DictionaryLimits {
  std::int64_t min_count = 0;
  /// Special symbols included. Zero or less for no limit.
  std::int64_t max_size = 0;
  /// Made-up words bring the size to a multiple of this.
  std::int64_t size_multiple = 1;

  std::int64_t padded(std::int64_t size) const {
    return (size + size_multiple - 1) / size_multiple * size_multiple;
  }
};

/// Numbers symbols as fairseq does: the special ones, then the lines of dict.txt, then any that a task adds.
class Dictionary {
 public:
  explicit Dictionary(Vocabulary vocabulary = {});
  /// With the tokenizer that lies beside the file.
  static Dictionary read(const std::filesystem::path& path);
  /// Orders words by falling count, and ties by their spelling.
  static Dictionary from_counts(const WordCounts& counts, const DictionaryLimits& limits);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  Token size() const { return vocabulary_.size(); }
  const std::string& symbol(Token token) const { return vocabulary_.symbols.at(token); }
  /// How often it was seen, by dict.txt.
  std::int64_t count(Token token) const { return vocabulary_.counts.at(token); }
  /// True for a made-up word that only rounds the size up.
  bool is_filler(Token token) const;
  std::optional<Token> find(std::string_view symbol) const {
    const auto found = tokens_.find(symbol);
    return found == tokens_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Appends a symbol that a task needs, unless it is there already.
  Token add(const std::string& symbol);
  /// Appends the words of `line` and </s> to `tokens`.
  void encode(std::string_view line, Tokens& tokens) const;

  /// Such as `67 = 4 special symbols + 57 entries + 3 padding + 3 language tokens`.
  std::string describe_size() const;
  bool same_symbols(const Dictionary& other) const {
    return vocabulary_.symbols == other.vocabulary_.symbols;
  }

 private:
  Vocabulary vocabulary_;
  WordMap<Token> tokens_;
  Token added_ = 0;
};

/// The first id to which the two give different symbols. Made-up words, and ids that one lacks, agree with
/// any.
std::optional<Token> first_disagreement(const Vocabulary& left, const Vocabulary& right);

}  // namespace ckpt::train
