#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ckpt::train {

/// The places of a source token and of a token that attends most to it, from 0.
struct Link {
  std::int64_t source = 0;
  std::int64_t target = 0;
};

/// One hypothesis. Scores are log-probabilities in base 2, as the commands print them.
struct Translation {
  /// Detokenised. A language model's starts with its prompt.
  std::string text;
  /// The sum of `token_scores`, with the length penalty applied.
  float score = 0;
  /// The model's own symbols, with any language token and the final </s>.
  std::vector<std::string> tokens;
  std::vector<float> token_scores;
  /// Under `print-alignment`.
  std::vector<Link> alignment;
};

}  // namespace ckpt::train
