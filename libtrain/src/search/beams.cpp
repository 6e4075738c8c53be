#include "search/beams.h"

#include <algorithm>
#include <cmath>

namespace ckpt::train {
namespace {

constexpr float impossible = -HUGE_VALF;

}  // namespace

Beams::Beams(const SearchOptions& options) : options_(&options), open_(options.beam) {
  // Samples are independent from the start, while a search would find the same tokens in every empty beam.
  if (!options.samples)
    for (Hypothesis& beam : std::span(open_).subspan(1)) beam.score = impossible;
}

bool Beams::done() const {
  return std::ssize(finished_) == options_->beam || open_.front().score == impossible;
}

Hypothesis Beams::extended(const Candidate& candidate) const {
  Hypothesis result = open_[candidate.beam];
  result.tokens.push_back(candidate.token);
  result.running_scores.push_back(result.score = candidate.score);
  return result;
}

std::vector<std::int64_t> Beams::advance(std::span<const Candidate> candidates) {
  const std::int64_t width = options_->beam;
  std::vector<Hypothesis> next;
  std::vector<std::int64_t> parents;
  for (std::int64_t rank = 0; rank < std::ssize(candidates); ++rank) {
    const Candidate& candidate = candidates[rank];
    if (candidate.score == impossible) continue;
    if (candidate.token != eos_token && std::ssize(next) < width) {
      next.push_back(extended(candidate));
      parents.push_back(candidate.beam);
    } else if (candidate.token == eos_token && rank < width && std::ssize(finished_) < width) {
      Hypothesis& ended = finished_.emplace_back(extended(candidate));
      if (options_->normalizes)
        ended.score /= static_cast<float>(std::pow(ended.tokens.size(), options_->length_penalty));
    }
  }
  next.resize(width, {.score = impossible});
  parents.resize(width, 0);
  open_ = std::move(next);
  return parents;
}

std::vector<Hypothesis> Beams::take_finished() {
  std::ranges::stable_sort(finished_, std::greater(), &Hypothesis::score);
  return std::move(finished_);
}

Tokens repeating_tokens(const Tokens& tokens, std::int64_t ngram) {
  Tokens banned;
  for (std::int64_t last = ngram - 1; last < std::ssize(tokens); ++last)
    if (std::ranges::equal(std::span(tokens).subspan(last - (ngram - 1), ngram - 1),
                           std::span(tokens).last(ngram - 1)))
      banned.push_back(tokens[last]);
  return banned;
}

}  // namespace ckpt::train
