#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/batch_stream.h"

namespace ckpt::train {

struct BatchShape {
  std::int64_t rows = 0;
  /// In a ranking, of each choice.
  SampleSize padded;
};

/// What a pass over a split will hold.
struct Survey {
  struct Share {
    std::string name;
    std::int64_t available = 0;
    std::int64_t drawn = 0;
  };

  /// Of the language pairs. Empty for other tasks.
  std::vector<Share> mix;
  /// True if the figures below were scaled up from a part of the data.
  bool is_estimate = false;
  std::int64_t batches = 0;
  std::int64_t samples = 0;
  std::int64_t skipped = 0;
  /// Without padding. A ranking counts its longest choice, and masked text all its tokens on both sides.
  std::int64_t source_tokens = 0;
  std::int64_t target_tokens = 0;
  /// The batch with the most tokens, padding included.
  BatchShape largest;
  /// The batch with the most real tokens, as if each of its rows had their mean length.
  BatchShape fullest;
  /// The longest source and the longest target that are not skipped.
  SampleSize longest;
  /// The memory that the order of the samples takes.
  std::int64_t plan_bytes = 0;

  /// Those of the targets, or of the sources where a task has no targets.
  std::int64_t tokens() const { return target_tokens > 0 ? target_tokens : source_tokens; }
  /// On average.
  std::int64_t tokens_per_batch() const { return tokens() / std::max<std::int64_t>(batches, 1); }
};

/// Of a split that is streamed or has over `budget` samples it looks at one window, so it is quick at any
/// size.
Survey survey(const Split& split, const PassOptions& options, std::int64_t budget = 2'000'000);

}  // namespace ckpt::train
