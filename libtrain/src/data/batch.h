#pragma once

#include <cstdint>
#include <vector>

#include "data/dataset.h"

namespace ckpt::train {

/// Padded rows of tokens, in the type that tensors index with.
struct TokenMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<std::int64_t> tokens;
};

struct Batch {
  /// By falling source length, as are the rows of the matrices.
  std::vector<Sample> samples;
  TokenMatrix source;
  TokenMatrix target;
  /// The target with its last token, </s>, moved to the front.
  TokenMatrix decoder_input;
  std::int64_t target_tokens = 0;
};

Batch collate(std::vector<Sample> samples, Padding padding);

}  // namespace ckpt::train
