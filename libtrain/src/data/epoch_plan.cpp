#include "data/epoch_plan.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "data/numpy_random.h"

namespace ckpt::train {
namespace {

/// Resampling makes an epoch at most this much larger than the data.
constexpr double max_growth = 1.5;

/// fairseq seeds resampling with a hash of a class name, a constant and the epoch, but not with --seed.
NumpyRandom resampling_random(std::int64_t epoch) {
  return NumpyRandom::from_key(
      std::array<std::uint32_t, 3>{1944279108, 2, static_cast<std::uint32_t>(epoch)});
}

std::vector<std::int64_t> draw_shares(const Split& split, NumpyRandom& random) {
  std::vector<std::int64_t> shares;
  shares.reserve(split.corpora.size());
  for (const Corpus& corpus : split.corpora) shares.push_back(corpus.dataset->size());
  const auto total = static_cast<double>(std::reduce(shares.begin(), shares.end()));
  if (split.weights.empty() || total == 0) return shares;

  // The largest corpus is to keep its size.
  const std::size_t largest = std::ranges::max_element(shares) - shares.begin();
  double wanted = 0;
  for (const double weight : split.weights)
    wanted += weight / split.weights[largest] * static_cast<double>(shares[largest]);
  const auto epoch_size = static_cast<std::int64_t>(std::min(wanted, total * max_growth));

  std::vector<double> chances = split.weights;
  const double weight_sum = std::accumulate(chances.begin(), chances.end(), 0.0);
  for (std::size_t index = 0; index < shares.size(); ++index) {
    chances[index] /= weight_sum;
    shares[index] = static_cast<std::int64_t>(static_cast<double>(epoch_size) * chances[index]);
  }
  for (std::int64_t left = epoch_size - std::reduce(shares.begin(), shares.end()); left > 0; --left)
    ++shares[random.weighted(chances)];
  return shares;
}

std::vector<SampleRef> draw_samples(const Split& split, std::int64_t epoch) {
  NumpyRandom random = resampling_random(epoch);
  const std::vector<std::int64_t> shares = draw_shares(split, random);
  std::vector<SampleRef> samples;
  for (std::int32_t corpus = 0; corpus < std::ssize(split.corpora); ++corpus) {
    const Dataset& dataset = *split.corpora[corpus].dataset;
    std::vector<SampleRef> listed = dataset.list(0, dataset.size());
    for (SampleRef& sample : listed) sample.corpus = corpus;
    if (split.weights.empty() && split.corpora.size() == 1) return listed;

    samples.reserve(std::reduce(shares.begin(), shares.end()));
    if (split.weights.empty()) {
      samples.insert(samples.end(), listed.begin(), listed.end());
    } else if (!listed.empty()) {
      for (const std::int64_t index : random.choose(std::ssize(listed), shares[corpus]))
        samples.push_back(listed[index]);
    }
  }
  return samples;
}

void shuffle(std::vector<SampleRef>& samples, Shuffle kind, NumpyRandom random) {
  if (kind == Shuffle::gather) random.shuffle(samples);
  if (kind != Shuffle::scatter) return;
  std::vector<std::int64_t> places = random.choose(std::ssize(samples), std::ssize(samples));
  for (std::int64_t index = 0; index < std::ssize(samples); ++index) {
    while (places[index] != index) {
      std::swap(samples[index], samples[places[index]]);
      std::swap(places[index], places[places[index]]);
    }
  }
}

bool exceeds(std::int64_t amount, std::optional<std::int64_t> limit) { return limit && amount > *limit; }

}  // namespace

std::vector<std::int64_t> epoch_shares(const Split& split, std::int64_t epoch) {
  NumpyRandom random = resampling_random(epoch);
  return draw_shares(split, random);
}

EpochPlan plan_epoch(const Split& split, const BatchLimits& limits, std::int64_t seed, std::int64_t epoch) {
  return plan_samples(draw_samples(split, epoch), split, limits, static_cast<std::uint32_t>(seed));
}

EpochPlan plan_samples(std::vector<SampleRef> samples, const Split& split, const BatchLimits& limits,
                       std::uint32_t seed) {
  EpochPlan plan{.samples = std::move(samples)};
  shuffle(plan.samples, split.shuffle, NumpyRandom(seed));
  if (split.sorts_by_length) std::ranges::stable_sort(plan.samples, {}, &SampleRef::size);

  const auto cost = [&](const SampleRef& sample) { return sample.size.longer() - split.uncounted_tokens; };
  const auto is_too_long = [&](const SampleRef& sample) {
    return sample.size.source > split.max_size.source || sample.size.target > split.max_size.target ||
           exceeds(cost(sample), limits.max_tokens);
  };
  plan.too_long.reserve(std::ranges::count_if(plan.samples, is_too_long));
  std::ranges::copy_if(plan.samples, std::back_inserter(plan.too_long), is_too_long);
  std::erase_if(plan.samples, is_too_long);
  if (plan.too_long.size() > plan.samples.size()) plan.samples.shrink_to_fit();

  std::vector<std::int32_t> costs;
  costs.reserve(plan.samples.size());
  for (const SampleRef& sample : plan.samples) costs.push_back(cost(sample));
  plan.batch_ends = cut_batches(costs, limits);
  return plan;
}

std::vector<std::size_t> order_batches(const EpochPlan& plan, bool shuffles, std::uint32_t seed) {
  std::vector<std::size_t> order(plan.batch_ends.size());
  std::iota(order.begin(), order.end(), 0);
  if (shuffles) NumpyRandom(seed).shuffle(order);
  return order;
}

std::vector<std::size_t> cut_batches(std::span<const std::int32_t> costs, const BatchLimits& limits) {
  // The open batch is a run of a good size, then a tail of samples that have yet to bring it to the next.
  struct Stretch {
    std::int64_t count = 0;
    std::int64_t longest = 0;
  };
  Stretch run;
  Stretch tail;
  std::vector<std::size_t> ends;
  const auto emit = [&](std::int64_t count) {
    if (count > 0) ends.push_back((ends.empty() ? 0 : ends.back()) + count);
  };

  for (const std::int64_t cost : costs) {
    tail = {tail.count + 1, std::max(tail.longest, cost)};
    const Stretch whole{run.count + tail.count, std::max(run.longest, tail.longest)};
    if (exceeds(whole.count, limits.max_sentences) ||
        exceeds(whole.count * whole.longest, limits.max_tokens)) {
      emit(run.count);
      if (exceeds(tail.count * tail.longest, limits.max_tokens)) {
        emit(tail.count - 1);
        tail = {1, cost};
      }
      run = std::exchange(tail, {});
    } else if (whole.count < limits.size_multiple || whole.count % limits.size_multiple == 0) {
      run = whole;
      tail = {};
    }
  }
  emit(run.count);
  emit(tail.count);
  return ends;
}

}  // namespace ckpt::train
