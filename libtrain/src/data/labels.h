#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "data/token_lines.h"

namespace ckpt::train {

/// The labels in one file, by line. Any thread may read.
class LabelFile {
 public:
  virtual ~LabelFile() = default;

  /// The labels of these lines, end to end. Throws, naming the line, at one that is not valid.
  virtual std::vector<float> read(std::int64_t first, std::int64_t count) const = 0;
};

/// Binarised labels, one word a line: the word after the special symbols is class 0. `lines` are the inputs
/// that they go with.
std::unique_ptr<LabelFile> open_class_labels(const std::filesystem::path& prefix, std::int64_t classes,
                                             const TokenFile& lines);

/// What each line of a text of labels holds.
struct NumberFormat {
  std::int64_t values = 1;
  /// If given, a value is a whole number from 0 up to this.
  std::optional<std::int64_t> choices;
};

/// Labels as text. Unless all lines are of one width, opening reads the file through to find its lines.
std::unique_ptr<LabelFile> open_number_labels(const std::filesystem::path& path, NumberFormat format,
                                              const TokenFile& lines);

/// The words on the first line of a text of labels.
std::int64_t values_per_line(const std::filesystem::path& path);

}  // namespace ckpt::train
