#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "data/dictionary.h"
#include "options/option_group.h"

namespace ckpt::train {

struct WordScoreOptions {
  OptionGroup in;
  std::optional<std::string> post_process =
      in.text_or("post-process|remove-bpe", "subword_nmt", "score whole words, whose pieces end in @@");
  bool prints_words = in.flag("output-word-probs", "print each word with its log-probability");
  bool prints_statistics = in.flag("output-word-stats", "print each word's count and summed log-probability");
};

/// Sums a language model's scores by word, and prints them if asked to.
class WordScores {
 public:
  WordScores(const Dictionary& dictionary, WordScoreOptions options);

  /// `nll` is of each token, in nats. A leading <s> is given, and so not scored.
  void add(std::int64_t sample, std::span<const Token> tokens, std::span<const float> nll);
  void print_statistics() const;

  std::int64_t count() const { return count_; }
  double nll() const { return nll_; }

 private:
  struct Word {
    std::string text;
    bool has_pieces = false;
    double log_prob = 0;
  };

  struct Statistics {
    std::int64_t count = 0;
    double log_prob = 0;
    bool has_pieces = false;
    /// Of the words that followed it.
    double next_log_prob = 0;
    std::int64_t next_count = 0;
  };

  std::vector<Word> words_of(std::span<const Token> tokens, std::span<const float> nll) const;

  const Dictionary& dictionary_;
  WordScoreOptions options_;
  std::int64_t count_ = 0;
  double nll_ = 0;
  std::map<std::string, Statistics> statistics_;
};

}  // namespace ckpt::train
