#pragma once

// Inputs that the operations of both families take.

#include <algorithm>

#include "trial.h"

namespace ckpt::harness {

inline constexpr std::uint64_t dropout_key = 0x0123456789ABCDEF;

/// What dropout multiplies each element by. A twin cannot know the hash, so it learns which elements are
/// dropped from the zeros that a kernel left in `probe`, which had none. Their share must be right.
inline Doubles dropout_factors(Trial& trial, Doubles probe, double probability) {
  const auto count = static_cast<double>(probe.size());
  const auto dropped = static_cast<double>(std::ranges::count(probe, 0));
  trial.expect("dropout takes its share", std::abs(dropped - probability * count) <=
                                              4 * std::sqrt(count * probability * (1 - probability)));
  for (double& value : probe) value = value == 0 ? 0 : 1 / (1 - probability);
  return probe;
}

/// Second moments, down to where Adam's epsilon counts.
inline Doubles draw_squares(Trial& trial, std::size_t count) {
  Doubles squares = trial.draw(count);
  for (double& square : squares) square *= square;
  return squares;
}

/// Logits whose exponentials overflow fp32 unless they are shifted.
inline Doubles draw_logits(Trial& trial, std::size_t count) {
  Doubles logits = trial.draw(count, 6);
  for (double& logit : logits) logit += 90;
  return logits;
}

inline Doubles plus(Doubles sums, const Doubles& terms) {
  for (std::size_t at = 0; at < sums.size(); ++at) sums[at] += terms[at];
  return sums;
}

}  // namespace ckpt::harness
