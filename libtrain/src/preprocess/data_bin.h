#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "preprocess/data_bin_output.h"
#include "preprocess/sentences.h"

namespace ckpt::train {

/// What preprocess is to make.
struct DataBinRequest {
  /// The text in PREFIX.LANGUAGE becomes the split `name`.
  struct Input {
    std::string name;
    std::string prefix;
  };

  std::filesystem::path folder;
  /// The source, then the target if there is one.
  std::vector<TextSide> sides;
  /// As file names have it: `de-en`.
  std::string pair_name;
  std::vector<Input> inputs;
  bool joins_dictionaries = false;
  bool dictionaries_only = false;
  bool replaces_dictionaries = false;
  /// Learn the subwords from the training text. All sides then share them.
  std::optional<SentencePieceTraining> learning;
  /// The extension of files of word alignments.
  std::optional<std::string> alignment_suffix;

  /// Null if there is no training text.
  const Input* training() const;
};

/// Writes the same bytes as fairseq-preprocess. No file appears until all the text has been read without
/// error.
void write_data_bin(DataBinRequest request);

}  // namespace ckpt::train
