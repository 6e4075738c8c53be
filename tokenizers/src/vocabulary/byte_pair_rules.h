#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tokenizers/words.h"
#include "vocabulary/added_tokens.h"

namespace ckpt {

/// The vocabulary and merges of a byte-level BPE, such as GPT-2's or RoBERTa's.
struct BytePairRules {
  using Id = std::int32_t;

  struct Merge {
    /// The lowest applies first.
    std::int32_t rank = 0;
    Id result = 0;
  };

  /// Reads encoder.json and vocab.bpe, which Hugging Face calls vocab.json and merges.txt.
  static BytePairRules read(const NamedFile& vocabulary, const NamedFile& merges);
  static BytePairRules read(const TokenizerSpec& tokenizer, const std::filesystem::path& folder = {});

  static std::uint64_t pair(Id left, Id right) {
    return static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
  }

  /// True if the vocabulary starts as every dictionary does, so that its ids can be a model's.
  bool numbers_like_a_dictionary() const;
  /// What a dictionary calls a token: its symbol if that is so, and otherwise its id in decimal, as in
  /// fairseq.
  std::string piece(Id id) const;

  /// The vocabulary's file.
  std::filesystem::path path;
  std::vector<std::string> symbols;
  WordMap<Id> ids;
  std::unordered_map<std::uint64_t, Merge> merges;
  std::vector<AddedToken> specials;
  /// GPT-2's <|endoftext|>, which a Hugging Face model has in the place of </s>.
  std::optional<Id> end_of_text;
  bool adds_leading_space = false;
};

}  // namespace ckpt
