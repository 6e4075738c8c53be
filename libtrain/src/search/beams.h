#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/tokens.h"
#include "search/search_options.h"

namespace ckpt::train {

struct Hypothesis {
  Tokens tokens;
  /// The log-probability up to and including each token, in nats.
  std::vector<float> running_scores;
  /// Once finished, the last of those with the length penalty applied.
  float score = 0;
};

/// One token that could extend one beam.
struct Candidate {
  std::int64_t beam = 0;
  Token token = 0;
  float score = 0;
};

/// The search for one sentence. It always has --beam beams; those that are spent score minus infinity.
class Beams {
 public:
  explicit Beams(const SearchOptions& options);

  const std::vector<Hypothesis>& open() const { return open_; }
  bool done() const;

  /// Takes candidates, best first. Returns the old beam from which each new one grew.
  std::vector<std::int64_t> advance(std::span<const Candidate> candidates);
  /// Best first.
  std::vector<Hypothesis> take_finished();

 private:
  Hypothesis extended(const Candidate& candidate) const;

  const SearchOptions* options_;
  std::vector<Hypothesis> open_;
  std::vector<Hypothesis> finished_;
};

/// The tokens that would make `tokens` end in an n-gram that they hold already.
Tokens repeating_tokens(const Tokens& tokens, std::int64_t ngram);

}  // namespace ckpt::train
