#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "data/dataset.h"

namespace ckpt::train {

/// Padded rows of tokens, in the type that tensors index with.
struct TokenMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<std::int64_t> tokens;

  std::int64_t real_tokens() const { return std::ssize(tokens) - std::ranges::count(tokens, pad_token); }
};

struct Batch {
  /// By falling source length, as are the rows of the matrices.
  std::vector<Sample> samples;
  /// Empty where samples have choices.
  TokenMatrix source;
  TokenMatrix target;
  /// The target one token later, after the sample's `start`.
  TokenMatrix decoder_input;
  /// One matrix for each choice of a ranking.
  std::vector<TokenMatrix> choices;
  /// The tokens of `target` but padding.
  std::int64_t target_tokens = 0;
  /// How it was collated, for whoever cuts it into parts.
  Padding padding;
  /// Where samples have directions, a batch of each, which knows its number.
  std::vector<Batch> directions;
  std::size_t direction = 0;
};

Batch collate(std::vector<Sample> samples, Padding padding);
Batch read_batch(const Split& split, std::span<const SampleRef> places);

}  // namespace ckpt::train
