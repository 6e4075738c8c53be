#pragma once

// BPE reaches a token only through the smaller ones that it is merged from.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "vocabulary/token_table.h"

namespace ckpt {

/// Runs a BPE on the letters of single tokens. It merges them there as it does inside any text.
class TokenParts {
 public:
  /// By the table's list of merges.
  explicit TokenParts(const TokenTable& table);
  /// By the scores of the pieces.
  explicit TokenParts(const SentencePieceFile& model);

  /// What is left when no merge applies. `met` gets each symbol on the way, the letters too.
  std::vector<std::string> cut(const std::string& token, std::set<std::string>& met) const;
  std::string joined(const std::string& left, const std::string& right) const;

 private:
  std::string prefix_;
  std::string suffix_;
  /// The lowest applies first. Keyed by `left right`, or for pieces by what they make.
  WordMap<double> ranks_;
  std::string separator_;
};

}  // namespace ckpt
