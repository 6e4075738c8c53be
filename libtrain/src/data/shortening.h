#pragma once

#include <cstdint>

#include "data/numpy_random.h"
#include "data/tokens.h"

namespace ckpt::train {

/// fairseq's --shorten-method, which keeps a stretch of a line and does not restore its </s>.
struct Shortening {
  std::int32_t limit = no_limit;
  /// Otherwise the beginning is kept.
  bool crops_at_random = false;
  std::int64_t seed = 0;
  std::int64_t epoch = 0;

  /// Where the stretch starts.
  std::int64_t start(std::int64_t row, std::int64_t length) const {
    if (!crops_at_random || length <= limit) return 0;
    return static_cast<std::int64_t>(NumpyRandom::for_sample(seed, epoch, row).below(length - limit));
  }

  Tokens apply(std::int64_t row, Tokens tokens) const {
    if (std::ssize(tokens) <= limit) return tokens;
    const auto first = tokens.begin() + start(row, std::ssize(tokens));
    return {first, first + limit};
  }
};

}  // namespace ckpt::train
