#pragma once

#include <tbb/enumerable_thread_specific.h>

#include <string>
#include <vector>

#include "vocabulary/byte_pair_rules.h"

// What both kinds of BPE share.
namespace ckpt {

using PieceIds = std::vector<BytePairRules::Id>;
using PairMerges = decltype(BytePairRules::merges);

constexpr BytePairRules::Id no_token = -1;

/// Applies the merge of lowest rank, leftmost first, until none is left. A heap keeps long words quick.
PieceIds merge_pairs(PieceIds tokens, const PairMerges& merges);

/// Remembers on each thread how recent words were cut.
class WordCache {
 public:
  /// Appends `cut(word)` to `pieces`.
  template <typename Cut>
  void append(std::string_view word, std::string& pieces, Cut cut) const {
    WordMap<std::string>& cache = caches_.local();
    if (const auto cached = cache.find(word); cached != cache.end()) {
      pieces += cached->second;
    } else if (word.size() > longest_word) {
      pieces += cut(word);
    } else {
      if (cache.size() == most_words) cache.clear();
      pieces += cache.emplace(word, cut(word)).first->second;
    }
  }

 private:
  static constexpr std::size_t most_words = 1 << 17;
  static constexpr std::size_t longest_word = 64;

  mutable tbb::enumerable_thread_specific<WordMap<std::string>> caches_;
};

}  // namespace ckpt
