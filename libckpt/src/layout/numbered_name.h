#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

/// `run-wer=0.28-epoch=3-step=2500.ckpt` has the pattern `run-wer=#-epoch=#-step=#.ckpt`. Its counters are 3
/// and 2500: a number with a fraction, or under another label, is a score.
struct NumberedName {
  std::string pattern;
  std::vector<std::int64_t> counters;
  /// For each counter, whether a word such as `epoch` or `step` stands before it.
  std::vector<bool> is_labelled;
  bool has_number = false;
};

NumberedName parse_numbered_name(std::string_view name);

}  // namespace ckpt
