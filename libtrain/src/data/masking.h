#pragma once

#include <memory>
#include <vector>

#include "data/dictionary.h"
#include "data/token_blocks.h"

namespace ckpt::train {

struct MaskSpec {
  /// The share of the tokens, or of the words, that are to be predicted.
  double chance = 0.15;
  /// Of those, the shares that stay as they are, and that become a random token. The others become <mask>.
  double keep_chance = 0.1;
  double random_chance = 0.1;
  bool draws_by_frequency = false;
  bool covers_whole_words = false;
  /// The mean and the deviation of the length of a masked span.
  std::int64_t span = 1;
  double span_deviation = 0;
};

/// Hides tokens, with the same use of random numbers as fairseq.
class Masker {
 public:
  /// Throws if the dictionary, which must have <mask>, lacks the counts or the word marks that `spec` needs.
  Masker(const MaskSpec& spec, const Dictionary& dictionary);

  Token mask_token() const { return mask_token_; }
  /// `text` starts with <s>.
  Sample apply(std::int64_t id, const Tokens& text, NumpyRandom random) const;

 private:
  enum class Fate : std::uint8_t { unchosen, hidden, kept, replaced };

  std::vector<Fate> choose_spans(std::int64_t units, NumpyRandom& random) const;
  void draw_exceptions(std::vector<Fate>& fates, NumpyRandom& random) const;
  bool starts_unit(Token token) const { return starts_word_.empty() || starts_word_[token]; }

  MaskSpec spec_;
  Token mask_token_;
  /// By token: the cumulative chances of the replacements, and for whole words which tokens start one.
  std::vector<double> replacements_;
  std::vector<bool> starts_word_;
};

/// Blocks with <s> in front, in which some tokens are hidden and to be predicted.
class MaskedBlocks : public TokenBlocks {
 public:
  MaskedBlocks(TokenLines lines, const BlockSpec& spec, std::shared_ptr<const Masker> masker,
               std::int64_t seed, std::int64_t epoch)
      : TokenBlocks(std::move(lines), spec), masker_(std::move(masker)), seed_(seed), epoch_(epoch) {}

  Sample read(const SampleRef& place) const override;

 private:
  std::shared_ptr<const Masker> masker_;
  std::int64_t seed_;
  std::int64_t epoch_;
};

}  // namespace ckpt::train
