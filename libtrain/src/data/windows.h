#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/batch_stream.h"

namespace ckpt::train {

/// A window holds about this many samples: enough that sorting one leaves little padding.
constexpr std::int64_t window_samples = 1 << 18;

/// How many samples all the corpora hold. For blocks of text it is scaled up from a few runs of lines.
std::int64_t estimate_samples(const Split& split);

/// A part of an epoch, cut into batches.
struct Window {
  EpochPlan plan;
  /// The numbers of the plan's batches, as they are to come.
  std::vector<std::size_t> order;
  /// Changes with the samples, their lengths, or the batches that they are in.
  std::int64_t fingerprint = 0;

  std::int64_t size() const { return std::ssize(order); }
  std::span<const SampleRef> batch(std::int64_t turn) const { return plan.batch(order[turn]); }
};

/// An epoch as a row of windows, each of which is planned without a look at the others.
///
/// A corpus is read in runs of neighbouring lines, in an order that the seed and the epoch decide, and starts
/// over in a new order if the epoch wants more lines than it has. Every window takes the next equal part of
/// every corpus's share, so each holds the mix of the whole.
class Windows {
 public:
  /// `split` must outlive this.
  Windows(const Split& split, const PassOptions& options);

  std::int64_t size() const { return size_; }
  /// Any thread may call it.
  Window plan(std::int64_t index) const;

 private:
  /// Appends the samples of the lines that a corpus is to give from `begin` to `end` in this epoch.
  void draw(std::int32_t corpus, std::int64_t begin, std::int64_t end, std::vector<SampleRef>& samples) const;

  const Split& split_;
  PassOptions options_;
  std::uint64_t key_;
  /// In lines.
  std::vector<std::int64_t> shares_;
  std::int64_t run_lines_;
  std::int64_t size_;
};

}  // namespace ckpt::train
