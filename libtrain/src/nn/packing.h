#pragma once

#include <cstdint>
#include <vector>

#include "data/batch.h"

namespace ckpt::train {

/// The consecutive rows of a [token, channel] tensor that one sequence has.
struct Span {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// The rows of a TokenMatrix end to end, so that no work is spent on padding.
struct PackedTokens {
  std::vector<std::int64_t> tokens;
  /// Rows of fairseq's tables of positions, where real tokens start after `pad_token`.
  std::vector<std::int64_t> positions;
  std::vector<Span> sequences;
  /// The tokens that have a target to predict.
  std::vector<std::int64_t> predicting;
};

constexpr std::int64_t first_position = pad_token + 1;

/// `targets`, if any, has the shape of `inputs`.
PackedTokens pack(const TokenMatrix& inputs, const TokenMatrix& targets = {});

}  // namespace ckpt::train
