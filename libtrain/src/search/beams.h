#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "data/tokens.h"
#include "options/search_options.h"
#include "search/constraints.h"

namespace ckpt::train {

/// The score of what may not be generated.
inline constexpr float impossible = -HUGE_VALF;

struct Hypothesis {
  Tokens tokens;
  /// The log-probability up to and including each token, in nats.
  std::vector<float> running_scores;
  /// Once finished, the last of those with the length penalty applied.
  float score = 0;
  /// Null if it has none.
  Constraints::Pointer constraints;
};

/// One token that could extend one beam.
struct Candidate {
  std::int64_t beam = 0;
  Token token = 0;
  float score = 0;
};

/// Where a sentence's hypotheses end.
struct Ending {
  Token token = eos_token;
  /// Any token ends one that has so many.
  std::int64_t length = no_limit;
  /// So many first tokens do not count for the length penalty.
  std::int64_t prompt = 0;
};

/// The search for one sentence. It always has --beam beams; those that are spent score minus infinity.
class Beams {
 public:
  Beams(const SearchOptions& options, const Ending& ending, const Constraints::Pointer& constraints);

  const std::vector<Hypothesis>& open() const { return open_; }
  const Ending& ending() const { return ending_; }
  bool is_constrained() const { return open_.front().constraints != nullptr; }
  bool done() const;

  /// Takes candidates, best first. Returns the old beam from which each new one grew.
  std::vector<std::int64_t> advance(std::span<const Candidate> candidates);
  /// Orders candidates for a constrained search: the best of each bank, fullest bank first, then the second
  /// best of each, and so on. This is the dynamic beam allocation of Post and Vilar (2018).
  std::vector<Candidate> allocate(std::vector<Candidate> candidates) const;
  /// Best first.
  std::vector<Hypothesis> take_finished() { return std::move(finished_); }

 private:
  Hypothesis extended(const Candidate& candidate) const;
  float normalized(const Hypothesis& hypothesis) const;
  void finish(Hypothesis hypothesis);

  const SearchOptions* options_;
  Ending ending_;
  std::vector<Hypothesis> open_;
  /// Best first.
  std::vector<Hypothesis> finished_;
};

/// The tokens that would make `tokens` end in an n-gram that they hold already.
Tokens repeating_tokens(const Tokens& tokens, std::int64_t ngram);

}  // namespace ckpt::train
