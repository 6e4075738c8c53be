#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <utility>
#include <vector>

#include "nn/attend.h"

namespace ckpt::train {

/// Where an encoder's output has the sentences that are still being decoded. Their keys and values are shared
/// among their beams, and stay in place when a sentence finishes.
class Sources {
 public:
  explicit Sources(std::vector<Span> sequences) : sequences_(std::move(sequences)) {}

  void keep(const at::Tensor& sentences) {
    const std::vector<Span> all = std::exchange(sequences_, {});
    for (const std::int64_t place : std::span(sentences.const_data_ptr<std::int64_t>(), sentences.numel()))
      sequences_.push_back(all[place]);
  }

  /// Each sentence has the same number of consecutive `rows`.
  SequencePairs seen_by(std::int64_t rows) const {
    SequencePairs pairs{.keys = sequences_};
    const std::int64_t beams = rows / std::ssize(sequences_);
    for (std::int64_t first = 0; first < rows; first += beams) pairs.queries.push_back({first, beams});
    return pairs;
  }

 private:
  std::vector<Span> sequences_;
};

}  // namespace ckpt::train
