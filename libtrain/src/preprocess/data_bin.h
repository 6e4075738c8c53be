#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/dictionary.h"
#include "text/subwords.h"

namespace ckpt::train {

/// What preprocess is to make.
struct DataBinRequest {
  /// One language of the text.
  struct Side {
    /// Empty for text whose files have no language extension.
    std::string language;
    /// Used as it is; otherwise one is built from the training text.
    std::optional<std::filesystem::path> dictionary;
    DictionaryLimits limits;
  };

  /// The text in PREFIX.LANGUAGE becomes the split `name`.
  struct Input {
    std::string name;
    std::string prefix;
  };

  std::filesystem::path folder;
  /// The source, then the target if there is one.
  std::vector<Side> sides;
  /// As file names have it: `de-en`.
  std::string pair_name;
  std::vector<Input> inputs;
  bool joins_dictionaries = false;
  bool dictionaries_only = false;
  bool replaces_dictionaries = false;
  const SubwordModel* subwords = nullptr;
};

/// Writes the same bytes as fairseq-preprocess. No file appears until all the text has been read without
/// error.
void write_data_bin(const DataBinRequest& request);

}  // namespace ckpt::train
