#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

/// `run-wer=0.28-epoch=3-step=2500.ckpt` has the pattern `run-wer=#-epoch=#-step=#.ckpt`. Its counters are 3
/// and 2500: a number with a fraction, or under another label, is a score or a setting.
struct NumberedName {
  std::string pattern;
  std::vector<std::int64_t> counters;
  /// For each counter, whether a word such as `epoch` or `step` stands before it.
  std::vector<bool> is_labelled;
  bool has_number = false;
  /// The last number that follows a word such as `loss`, or no word, and that word.
  std::optional<double> score;
  std::string score_label;
  /// The rest, such as the 0.01 of `lr0.01`, as they are spelled.
  std::string settings;
};

NumberedName parse_numbered_name(std::string_view name);

/// True of `val_bleu`, `best_acc1` and their like.
bool names_score(std::string_view key);

}  // namespace ckpt
