#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/tokens.h"
#include "text/words.h"

namespace ckpt::train {

/// The vocabulary and merges of a byte-level BPE, such as GPT-2's or RoBERTa's.
struct BytePairRules {
  struct Merge {
    /// The lowest applies first.
    std::int32_t rank = 0;
    Token result = 0;
  };

  /// A token that is recognised whole wherever the text spells it.
  struct Special {
    Token token = 0;
    bool takes_space_before = false;
    bool takes_space_after = false;
  };

  /// Reads encoder.json and vocab.bpe, which Hugging Face calls vocab.json and merges.txt.
  static BytePairRules read(const std::filesystem::path& vocabulary, const std::filesystem::path& merges);
  /// Reads the tokenizer of a Hugging Face model.
  static BytePairRules read_folder(const std::filesystem::path& folder);

  static std::uint64_t pair(Token left, Token right) {
    return static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
  }

  /// True if the vocabulary starts as every dictionary does, so that its ids can be a model's.
  bool numbers_like_a_dictionary() const;

  /// The vocabulary's file.
  std::filesystem::path path;
  std::vector<std::string> symbols;
  WordMap<Token> tokens;
  std::unordered_map<std::uint64_t, Merge> merges;
  std::vector<Special> specials;
  bool adds_leading_space = false;
};

}  // namespace ckpt::train
