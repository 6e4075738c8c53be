#include "data/windows.h"

#include <cmath>
#include <numeric>

#include "data/permutation.h"

namespace ckpt::train {
namespace {

/// About this many samples come from one place in a file: few enough to mix well, enough to be worth a seek.
constexpr std::int64_t run_samples = 256;

/// What a key is derived for.
enum Use : std::uint8_t { run_order, rotation, sample_order, batch_order };

std::int64_t total_lines(const Split& split) {
  std::int64_t lines = 0;
  for (const Corpus& corpus : split.corpora) lines += corpus.dataset->size();
  return lines;
}

/// Corpora of one split are of one kind, so the largest speaks for all.
double samples_per_line(const Split& split) {
  constexpr std::int64_t probes = 16;
  constexpr std::int64_t longest_probe = 1 << 16;
  const auto lines_of = [](const Corpus& corpus) { return corpus.dataset->size(); };
  const Dataset& dataset = *std::ranges::max_element(split.corpora, {}, lines_of)->dataset;
  if (dataset.size() == 0) return 1;

  // A line may be a word or a book, so a probe grows until it holds a run.
  std::int64_t probe_lines = 1;
  while (probe_lines < std::min(dataset.size(), longest_probe) &&
         std::ssize(dataset.list(0, probe_lines)) < run_samples)
    probe_lines *= 2;

  std::int64_t lines = 0;
  std::int64_t samples = 0;
  const std::int64_t step = std::max(probe_lines, dataset.size() / probes);
  for (std::int64_t first = 0; first < dataset.size() && samples < window_samples; first += step) {
    const std::int64_t count = std::min(probe_lines, dataset.size() - first);
    samples += std::ssize(dataset.list(first, count));
    lines += count;
  }
  return static_cast<double>(std::max<std::int64_t>(samples, 1)) / static_cast<double>(lines);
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

/// The line at `place` in one lap through a corpus. Runs are permuted, but for a short one at the end. Then
/// all is rotated, so that no line is always last, and no two lines are always in different runs.
std::int64_t shuffled_line(std::int64_t place, std::int64_t lines, std::int64_t run_lines,
                           std::uint64_t key) {
  const std::int64_t full_runs = lines / run_lines;
  const std::int64_t turn = place / run_lines;
  const std::int64_t run = turn == full_runs ? turn : permuted(turn, full_runs, mixed(key, {run_order}));
  const auto shift = static_cast<std::int64_t>(mixed(key, {rotation}) % lines);
  return (run * run_lines + place % run_lines + shift) % lines;
}

std::int64_t fingerprint_of(const Window& window) {
  std::uint64_t hash = 0;
  for (std::int64_t turn = 0; turn < window.size(); ++turn)
    for (const SampleRef& sample : window.batch(turn))
      hash = mixed(hash, {turn, sample.corpus, sample.row, sample.size.source, sample.size.target});
  return static_cast<std::int64_t>(hash >> 33);
}

}  // namespace

std::int64_t estimate_samples(const Split& split) {
  return std::llround(static_cast<double>(total_lines(split)) * samples_per_line(split));
}

Windows::Windows(const Split& split, const PassOptions& options)
    : split_(split),
      options_(options),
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
  while (lines > 0 && begin < end) {
    const std::int64_t place = begin % lines;
    const std::int64_t first = split_.shuffle == Shuffle::none
                                   ? place
                                   : shuffled_line(place, lines, run_lines_, mixed(key, {begin / lines}));
    const std::int64_t count =
        std::min({end - begin, run_lines_ - place % run_lines_, lines - place, lines - first});
    for (const SampleRef& sample : dataset.list(first, count)) samples.emplace_back(sample).corpus = corpus;
    begin += count;
  }
}

Window Windows::plan(std::int64_t index) const {
  std::vector<SampleRef> samples;
  // Each corpus may add one for rounding.
  samples.reserve(window_samples + shares_.size());
  for (std::int32_t corpus = 0; corpus < std::ssize(shares_); ++corpus)
    draw(corpus, part_start(shares_[corpus], index, size_), part_start(shares_[corpus], index + 1, size_),
         samples);

  const auto seed_for = [&](Use use) { return static_cast<std::uint32_t>(mixed(key_, {use, index})); };
  Window window{plan_samples(std::move(samples), split_, options_.limits, seed_for(sample_order))};
  window.order = order_batches(window.plan, options_.shuffles_batches, seed_for(batch_order));
  window.fingerprint = fingerprint_of(window);
  return window;
}

}  // namespace ckpt::train
