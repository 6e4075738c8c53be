#include "text/bleu.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

WordMap<std::int64_t> count_ngrams(std::span<const std::string> words, std::size_t order) {
  WordMap<std::int64_t> counts;
  for (std::size_t first = 0; first + order <= words.size(); ++first)
    ++counts[fmt::to_string(fmt::join(words.subspan(first, order), "\n"))];
  return counts;
}

double ratio(std::int64_t part, std::int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

void Bleu::add(std::span<const std::string> reference, std::span<const std::string> hypothesis) {
  reference_words_ += std::ssize(reference);
  for (std::size_t index = 0; index < max_order; ++index) {
    auto allowed = count_ngrams(reference, index + 1);
    for (const auto& [ngram, count] : count_ngrams(hypothesis, index + 1)) {
      matches_[index] += std::min(count, allowed[ngram]);
      totals_[index] += count;
    }
  }
}

std::vector<std::int64_t*> Bleu::counts() {
  std::vector<std::int64_t*> counts{&reference_words_};
  for (std::size_t index = 0; index < max_order; ++index)
    counts.insert(counts.end(), {&matches_[index], &totals_[index]});
  return counts;
}

std::vector<double> Bleu::precisions() const {
  std::vector<double> percent(order_);
  const bool smoothed = flavour_ == Flavour::sacrebleu && matches_[0] > 0;
  double smoothing = 1;
  for (std::size_t index = 0; index < order_; ++index) {
    const int added = flavour_ == Flavour::add_one && index > 0 ? 1 : 0;
    percent[index] = 100 * ratio(matches_[index] + added, totals_[index] + added);
    if (smoothed && matches_[index] == 0) percent[index] = 100 * ratio(1, totals_[index]) / (smoothing *= 2);
  }
  return percent;
}

double Bleu::length_ratio() const { return ratio(totals_[0], reference_words_); }

double Bleu::brevity_penalty() const {
  if (totals_[0] >= reference_words_) return 1;
  return totals_[0] > 0 ? std::exp(1 - 1 / length_ratio()) : 0;
}

double Bleu::score() const {
  double product = 1;
  for (const double precision : precisions()) product *= precision;
  return brevity_penalty() * std::pow(product, 1 / static_cast<double>(order_));
}

std::string Bleu::summary() const {
  const std::string_view format =
      flavour_ != Flavour::sacrebleu
          ? "BLEU{} = {:.2f}, {:.1f} (BP={:.3f}, ratio={:.3f}, syslen={}, reflen={})"
          : "BLEU{} = {:.2f} {:.1f} (BP = {:.3f} ratio = {:.3f} hyp_len = {} ref_len = {})";
  const auto percent = precisions();
  return fmt::format(fmt::runtime(format), flavour_ == Flavour::sacrebleu ? "" : std::to_string(order_),
                     score(), fmt::join(percent, "/"), brevity_penalty(), length_ratio(), totals_[0],
                     reference_words_);
}

}  // namespace ckpt::train
