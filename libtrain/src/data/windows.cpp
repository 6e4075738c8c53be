#include "data/windows.h"

#include <cmath>
#include <numeric>

#include "data/permutation.h"

namespace ckpt::train {
namespace {

/// About this many samples come from one place in a file: few enough to mix well, enough to be worth a seek.
constexpr double run_samples = 256;

/// What a key is derived for.
enum Use : std::uint8_t { run_order, sample_order, batch_order };

std::int64_t total_lines(const Split& split) {
  std::int64_t lines = 0;
  for (const Corpus& corpus : split.corpora) lines += corpus.dataset->size();
  return lines;
}

/// Corpora of one split are of one kind, so the largest speaks for all.
double samples_per_line(const Split& split) {
  constexpr std::int64_t probes = 16;
  constexpr std::int64_t probe_lines = 4096;
  const auto lines_of = [](const Corpus& corpus) { return corpus.dataset->size(); };
  const Dataset& dataset = *std::ranges::max_element(split.corpora, {}, lines_of)->dataset;
  const std::int64_t step = std::max(probe_lines, dataset.size() / probes);
  std::int64_t lines = 0;
  std::int64_t samples = 0;
  for (std::int64_t first = 0; first < dataset.size() && samples < window_samples; first += step) {
    const std::int64_t count = std::min(probe_lines, dataset.size() - first);
    samples += std::ssize(dataset.list(first, count));
    lines += count;
  }
  return static_cast<double>(std::max<std::int64_t>(samples, 1)) /
         static_cast<double>(std::max<std::int64_t>(lines, 1));
}

/// Where a part starts, of `total` items in `parts` equal parts. Unlike total * part, it does not overflow.
std::int64_t part_start(std::int64_t total, std::int64_t part, std::int64_t parts) {
  return total / parts * part + total % parts * part / parts;
}

/// From its name, so that a corpus keeps its order when others come and go.
std::uint64_t corpus_key(std::uint64_t key, const Corpus& corpus) {
  for (const unsigned char letter : corpus.name) key = mixed(key, {letter});
  return key;
}

}  // namespace

std::int64_t estimate_samples(const Split& split) {
  return std::llround(static_cast<double>(total_lines(split)) * samples_per_line(split));
}

Windows::Windows(const Split& split, const PassOptions& options)
    : split_(split),
      limits_(options.limits),
      key_(mixed(0, {options.seed, options.epoch})),
      shares_(epoch_shares(split, options.epoch)) {
  const double density = samples_per_line(split);
  const double samples = density * static_cast<double>(std::reduce(shares_.begin(), shares_.end()));
  run_lines_ = std::llround(std::ceil(run_samples / density));
  size_ = std::max<std::int64_t>(1, std::llround(std::ceil(samples / window_samples)));
}

void Windows::draw(std::int32_t corpus, std::int64_t begin, std::int64_t end,
                   std::vector<SampleRef>& samples) const {
  const Dataset& dataset = *split_.corpora[corpus].dataset;
  const std::uint64_t key = corpus_key(key_, split_.corpora[corpus]);
  const std::int64_t lines = dataset.size();
  const std::int64_t full_runs = lines / run_lines_;
  while (lines > 0 && begin < end) {
    const std::int64_t lap = begin / lines;
    const std::int64_t turn = begin % lines / run_lines_;
    const std::int64_t offset = begin % lines % run_lines_;
    // The short run at the end of the corpus is the last of each lap.
    const std::int64_t run =
        turn == full_runs ? turn : permuted(turn, full_runs, mixed(key, {run_order, lap}));
    const std::int64_t first = run * run_lines_ + offset;
    const std::int64_t count = std::min({end - begin, run_lines_ - offset, lines - first});
    for (const SampleRef& sample : dataset.list(first, count)) samples.emplace_back(sample).corpus = corpus;
    begin += count;
  }
}

EpochPlan Windows::plan(std::int64_t window) const {
  std::vector<SampleRef> samples;
  for (std::int32_t corpus = 0; corpus < std::ssize(shares_); ++corpus)
    draw(corpus, part_start(shares_[corpus], window, size_), part_start(shares_[corpus], window + 1, size_),
         samples);
  return plan_samples(std::move(samples), split_, limits_,
                      static_cast<std::uint32_t>(mixed(key_, {sample_order, window})));
}

std::uint32_t Windows::batch_seed(std::int64_t window) const {
  return static_cast<std::uint32_t>(mixed(key_, {batch_order, window}));
}

std::int64_t Windows::fingerprint() const {
  std::uint64_t hash =
      mixed(key_, {run_lines_, size_, limits_.max_tokens.value_or(0), limits_.max_sentences.value_or(0),
                   limits_.size_multiple, split_.max_size.source, split_.max_size.target});
  for (std::size_t corpus = 0; corpus < shares_.size(); ++corpus)
    hash = mixed(hash, {shares_[corpus], split_.corpora[corpus].dataset->size()});
  return static_cast<std::int64_t>(hash >> 33);
}

}  // namespace ckpt::train
