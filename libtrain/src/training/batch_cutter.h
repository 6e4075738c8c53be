#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "data/batch.h"
#include "data/survey.h"

namespace ckpt::train {

/// Cuts batches into parts that fit in memory. Losses are sums, so the parts' gradients add up to the
/// whole's.
class BatchCutter {
 public:
  using Fits = std::function<bool(const BatchShape&)>;

  /// `advice` is for a user who cannot fit even one sample.
  explicit BatchCutter(std::string advice = "cut samples with --max-sample-tokens", Fits fits_budget = {})
      : advice_(std::move(advice)), fits_budget_(std::move(fits_budget)) {}

  /// None for an empty batch. A sample that does not fit is a part of its own.
  std::vector<Batch> cut(const Batch& batch) const;

  /// Makes all later parts smaller than this one, which ran out of memory. Throws if it is one sample.
  void avoid(const Batch& part);

 private:
  bool fits(const BatchShape& shape) const;

  std::string advice_;
  Fits fits_budget_;
  std::int64_t max_padded_tokens_ = std::numeric_limits<std::int64_t>::max();
};

}  // namespace ckpt::train
