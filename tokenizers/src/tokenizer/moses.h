#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/pattern.h"
#include "tokenizers/vocabulary.h"
#include "tokenizers/words.h"

namespace ckpt {

/// Where a full stop stays on the word before it.
enum class Abbreviation : std::uint8_t { always, before_number };

/// Those of `options.prefixes`, or else the common ones of the language.
WordMap<Abbreviation> nonbreaking_prefixes(const MosesOptions& options);

/// Moses' rules for words and punctuation, as fairseq gets them from sacremoses.
class Moses {
 public:
  explicit Moses(const MosesOptions& options);

  std::string tokenize(std::string_view line) const;
  std::string detokenize(std::string_view tokens) const;

 private:
  void add_rule(std::string_view expression, std::string_view replacement);
  void add_apostrophe_rules();
  /// True if `word`, which ends in a full stop, is an abbreviation or an ordinal.
  bool keeps_full_stop(std::string_view word, std::string_view next) const;

  MosesOptions options_;
  WordMap<Abbreviation> prefixes_;
  /// Applied in order. Each puts spaces around something.
  std::vector<std::pair<Pattern, std::string_view>> rules_;
};

}  // namespace ckpt
