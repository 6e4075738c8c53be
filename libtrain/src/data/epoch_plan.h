#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/dataset.h"

namespace ckpt::train {

struct BatchLimits {
  /// Rows times the longest of them.
  std::optional<std::int64_t> max_tokens;
  std::optional<std::int64_t> max_sentences;
  /// Larger batches have a multiple of this many rows, where the limits allow.
  std::int64_t size_multiple = 1;

  bool operator==(const BatchLimits&) const = default;
};

/// The samples of one epoch, or of a window of it, cut into batches.
struct EpochPlan {
  std::vector<SampleRef> samples;
  std::vector<std::size_t> batch_ends;
  /// Longer than the model's positions, or than a batch.
  std::vector<SampleRef> too_long;

  std::span<const SampleRef> batch(std::size_t index) const {
    const std::size_t start = index == 0 ? 0 : batch_ends[index - 1];
    return std::span(samples).subspan(start, batch_ends[index] - start);
  }
};

/// How many lines an epoch takes from each corpus.
std::vector<std::int64_t> epoch_shares(const Split& split, std::int64_t epoch);

/// Draws, orders and batches samples as fairseq does for the same seed.
EpochPlan plan_epoch(const Split& split, const BatchLimits& limits, std::int64_t seed, std::int64_t epoch);

/// Orders and batches samples that have been drawn already.
EpochPlan plan_samples(std::vector<SampleRef> samples, const Split& split, const BatchLimits& limits,
                       std::uint32_t seed);

/// The numbers of a plan's batches, shuffled or as they are.
std::vector<std::size_t> order_batches(const EpochPlan& plan, bool shuffles, std::uint32_t seed);

/// Where each batch ends, for samples of these costs in tokens.
std::vector<std::size_t> cut_batches(std::span<const std::int32_t> costs, const BatchLimits& limits);

}  // namespace ckpt::train
