#pragma once

#include <string>
#include <utility>
#include <vector>

#include "vocabulary/file_contents.h"

namespace ckpt {

/// The merges that subword-nmt or fastBPE learned.
struct BpeCodes {
  static constexpr std::string_view end_of_word = "</w>";

  static BpeCodes read(const NamedFile& file);

  /// The first applies first.
  std::vector<std::pair<std::string, std::string>> merges;
  /// In subword-nmt's first format, `end_of_word` is a symbol of its own. Elsewhere it is on the last letter.
  bool has_separate_end = false;
};

}  // namespace ckpt
