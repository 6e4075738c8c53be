#include "search/beams.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace ckpt::train {

Beams::Beams(const SearchOptions& options, const Ending& ending, const Constraints::Pointer& constraints)
    : options_(&options), ending_(ending), open_(options.beam, {.constraints = constraints}) {
  // Samples are independent from the start, while a search would find the same tokens in every empty beam.
  if (!options.samples)
    for (Hypothesis& beam : std::span(open_).subspan(1)) beam.score = impossible;
}

bool Beams::done() const {
  if (open_.front().score == impossible) return true;
  if (std::ssize(finished_) < options_->beam) return false;
  return options_->stops_early() || normalized(open_.front()) <= finished_.back().score;
}

Hypothesis Beams::extended(const Candidate& candidate) const {
  Hypothesis result = open_[candidate.beam];
  result.tokens.push_back(candidate.token);
  result.running_scores.push_back(result.score = candidate.score);
  if (result.constraints) result.constraints = result.constraints->after(candidate.token);
  return result;
}

float Beams::normalized(const Hypothesis& hypothesis) const {
  if (!options_->normalizes) return hypothesis.score;
  const std::int64_t length = std::max<std::int64_t>(std::ssize(hypothesis.tokens) - ending_.prompt, 1);
  return hypothesis.score / static_cast<float>(std::pow(length, options_->length_penalty));
}

void Beams::finish(Hypothesis hypothesis) {
  if (options_->stops_early() && std::ssize(finished_) == options_->beam) return;
  hypothesis.score = normalized(hypothesis);
  const auto place =
      std::ranges::upper_bound(finished_, hypothesis.score, std::greater(), &Hypothesis::score);
  finished_.insert(place, std::move(hypothesis));
  if (std::ssize(finished_) > options_->beam) finished_.pop_back();
}

std::vector<std::int64_t> Beams::advance(std::span<const Candidate> candidates) {
  const std::int64_t width = options_->beam;
  const bool is_last = std::ssize(open_.front().tokens) + 1 >= ending_.length;
  std::vector<Hypothesis> next;
  std::vector<std::int64_t> parents;
  for (std::int64_t rank = 0; rank < std::ssize(candidates); ++rank) {
    const Candidate& candidate = candidates[rank];
    if (candidate.score == impossible) continue;
    const bool ends = is_last || candidate.token == ending_.token;
    if (ends ? rank >= width : std::ssize(next) == width) continue;
    Hypothesis grown = extended(candidate);
    if (!ends) {
      next.push_back(std::move(grown));
      parents.push_back(candidate.beam);
    } else if (!grown.constraints || grown.constraints->are_met()) {
      finish(std::move(grown));
    }
  }
  next.resize(width, {.score = impossible});
  parents.resize(width, 0);
  open_ = std::move(next);
  return parents;
}

std::vector<Candidate> Beams::allocate(std::vector<Candidate> candidates) const {
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  std::set<std::pair<std::int64_t, Token>> seen;
  std::map<std::int64_t, std::int64_t> bank_sizes;
  std::map<std::pair<std::int64_t, std::int64_t>, Candidate> by_turn;
  for (const Candidate& candidate : candidates) {
    if (candidate.score == impossible || !seen.emplace(candidate.beam, candidate.token).second) continue;
    const std::int64_t bank = open_[candidate.beam].constraints->after(candidate.token)->bank();
    by_turn[{bank_sizes[bank]++, -bank}] = candidate;
  }
  candidates.clear();
  for (const auto& entry : by_turn)
    if (std::ssize(candidates) < 2 * options_->beam) candidates.push_back(entry.second);
  return candidates;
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
