#pragma once

#include <tbb/enumerable_thread_specific.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "preprocess/line_sample.h"
#include "text/text_codec.h"

// What plain text and tables share.
namespace ckpt::train {

/// One language of the text.
struct TextSide {
  /// Empty for text whose files have no language extension.
  std::string language;
  TokenizerSpec tokenizer;
  TextCodec codec;
  /// The symbols, unless they are to be found in the training text.
  std::optional<Vocabulary> vocabulary;
  /// They are the tokenizer's own. A <mask> at their end is left out of the dictionary, since tasks append
  /// it.
  bool has_own_vocabulary = false;
  /// They were learned, and have yet to be counted.
  bool lacks_counts = false;
  DictionaryLimits limits;

  bool needs_counting() const { return !vocabulary || lacks_counts; }
  /// The dictionary to store, from the counts of the training text if it needs them.
  Dictionary make_dictionary(const WordCounts& counts) const;
  /// `dictionary`, with any <mask> that was left out.
  Dictionary with_mask(Dictionary dictionary) const;
};

/// Gives all sides the SentencePiece model of `sample`, and its vocabulary.
void learn_subwords(std::span<TextSide> sides, const LineSample& sample,
                    const SentencePieceTraining& training);

/// `path`, or else the same with `.gz`.
std::filesystem::path find_text_file(const std::filesystem::path& path);

/// Counts the words of lines that any thread may add.
class WordCounter {
 public:
  void add(std::string_view line, const TextCodec& codec);
  WordCounts total() const;

 private:
  tbb::enumerable_thread_specific<WordCounts> counts_by_thread_;
};

/// Sentences that lie end to end.
struct Sentences {
  void add(std::string_view line, const TextCodec& codec, const Dictionary& dictionary);

  Tokens tokens;
  std::vector<std::int32_t> lengths;
};

/// Such as `1,204 tokens, 0.5% replaced by <unk>`.
std::string describe_tokens(std::int64_t tokens, std::int64_t unknown_tokens);

}  // namespace ckpt::train
