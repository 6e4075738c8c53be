#include "nn/packing.h"

#include <stdexcept>

namespace ckpt::train {

PackedTokens pack(const TokenMatrix& inputs, const TokenMatrix& targets) {
  const bool has_targets = !targets.tokens.empty();
  if (has_targets && targets.tokens.size() != inputs.tokens.size())
    throw std::logic_error("a batch's inputs and targets differ in shape");

  PackedTokens packed;
  for (std::int64_t row = 0; row < inputs.rows; ++row) {
    const std::int64_t first = std::ssize(packed.tokens);
    std::int64_t position = first_position;
    for (std::int64_t index = row * inputs.columns; index < (row + 1) * inputs.columns; ++index) {
      const bool is_real = inputs.tokens[index] != pad_token;
      // A text may hold the word <pad>, and the word after it is still predicted.
      const bool predicts = has_targets && targets.tokens[index] != pad_token;
      if (!is_real && !predicts) continue;
      if (predicts) packed.predicting.push_back(std::ssize(packed.tokens));
      packed.tokens.push_back(inputs.tokens[index]);
      packed.positions.push_back(is_real ? position++ : pad_token);
    }
    packed.sequences.push_back({first, std::ssize(packed.tokens) - first});
  }
  return packed;
}

}  // namespace ckpt::train
