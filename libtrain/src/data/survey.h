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

  std::vector<Share> mix;
  /// True if the figures below were scaled up from a part of the data.
  bool is_estimate = false;
  std::int64_t batches = 0;
  std::int64_t samples = 0;
  std::int64_t skipped = 0;
  std::int64_t target_tokens = 0;
  /// The batch with the most tokens, padding included.
  BatchShape largest;
  /// The longest source and the longest target that are not skipped.
  SampleSize longest;
};

/// Looks at about `budget` samples at most, so it is quick on data of any size.
Survey survey(const Split& split, const PassOptions& options, std::int64_t budget = 2'000'000);

}  // namespace ckpt::train
