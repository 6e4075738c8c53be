#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "data/dictionary.h"
#include "data/token_file_writer.h"
#include "preprocess/sentences.h"

namespace ckpt::train {

/// A text file of one sentence a line.
struct RawText {
  std::filesystem::path path;
  const TextCodec& codec;
};

struct TextStatistics {
  /// Up to the last one that is not blank.
  std::int64_t lines = 0;
  std::int64_t trailing_blank_lines = 0;
  std::int64_t tokens = 0;
  std::int64_t unknown_tokens = 0;
  /// The first line that a carriage return cuts in two.
  std::optional<std::int64_t> lone_cr_line;
};

/// Adds the lines of a file to `counter`, on all the threads of the current task arena.
void count_words(const RawText& text, WordCounter& counter);

/// Appends the sentences of `text` to `writer`, except for the blank lines at its end.
TextStatistics binarize(const RawText& text, const Dictionary& dictionary, TokenFileWriter& writer);

void append_empty_sentences(TokenFileWriter& writer, std::int64_t count);

}  // namespace ckpt::train
