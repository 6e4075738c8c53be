#include "data/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

Error miscounted(const std::filesystem::path& path, std::int64_t labels, const TokenFile& lines) {
  return {path, fmt::format("it has {} labels, but {} has {} sentences", labels, lines.index_path().string(),
                            lines.size())};
}

class ClassLabels : public LabelFile {
 public:
  ClassLabels(const std::filesystem::path& prefix, std::int64_t classes, const TokenFile& lines)
      : file_(prefix, no_limit), classes_(classes) {
    if (file_.size() != lines.size()) throw miscounted(file_.index_path(), file_.size(), lines);
  }

  std::vector<float> read(std::int64_t first, std::int64_t count) const override {
    constexpr std::int32_t word_and_end = 2;
    for (std::int64_t row = first; const std::int32_t length : file_.lengths(first, count)) {
      if (length != word_and_end)
        throw fault(row, fmt::format("has {} words, where a label is one", length - 1));
      ++row;
    }
    const Tokens tokens = file_.tokens(first, 0, word_and_end * count);
    std::vector<float> labels;
    for (std::int64_t index = 0; index < count; ++index) {
      const Token label = tokens[word_and_end * index] - special_token_count;
      if (label < 0 || label >= classes_)
        throw fault(first + index, fmt::format("has a label that is none of the {} in dict.txt", classes_));
      labels.push_back(static_cast<float>(label));
    }
    return labels;
  }

 private:
  Error fault(std::int64_t row, std::string_view what) const {
    return {file_.index_path(), fmt::format("line {} {}", row + 1, what)};
  }

  TokenFile file_;
  std::int64_t classes_;
};

/// Reads the lines of a file from some byte on.
class LineReader {
 public:
  LineReader(const InputFile& file, std::uint64_t offset, std::size_t chunk_bytes)
      : file_(file), offset_(offset), chunk_bytes_(chunk_bytes) {}

  std::uint64_t offset() const { return offset_ + used_; }
  bool at_end() const { return offset() >= file_.size(); }

  /// Valid until the next call.
  std::string_view next() {
    std::size_t end = buffer_.find('\n', used_);
    while (end == std::string::npos && read_more()) end = buffer_.find('\n');
    end = std::min(end, buffer_.size());
    const std::size_t start = std::exchange(used_, std::min(end + 1, buffer_.size()));
    return std::string_view(buffer_).substr(start, end - start);
  }

 private:
  bool read_more() {
    constexpr std::size_t longest_line = 1 << 20;
    buffer_.erase(0, used_);
    offset_ += std::exchange(used_, 0);
    const std::size_t held = buffer_.size();
    if (held > longest_line)
      throw Error(file_.path(), "it has a line of over 1 MiB, so it is no text of labels");
    buffer_.resize(std::min<std::uint64_t>(held + chunk_bytes_, file_.size() - offset_));
    file_.read(offset_ + held, as_writable_bytes(std::span(buffer_).subspan(held)));
    return buffer_.size() > held;
  }

  const InputFile& file_;
  /// Of the buffer's first byte.
  std::uint64_t offset_;
  std::size_t chunk_bytes_;
  std::string buffer_;
  std::size_t used_ = 0;
};

class NumberLabels : public LabelFile {
 public:
  NumberLabels(const std::filesystem::path& path, NumberFormat format, const TokenFile& lines)
      : file_(path), format_(format), stride_(lines.size() / most_marks + 1) {
    if (lines.size() > most_marks && has_equal_lines(lines.size())) {
      line_bytes_ = file_.size() / lines.size();
      return;
    }
    std::int64_t row = 0;
    std::int64_t labels = 0;
    for (LineReader reader(file_, 0, 1 << 20); !reader.at_end(); ++row) {
      if (row % stride_ == 0 && row < lines.size()) marks_.push_back(reader.offset());
      if (!trimmed(reader.next()).empty()) labels = row + 1;
    }
    if (labels != lines.size()) throw miscounted(path, labels, lines);
  }

  std::vector<float> read(std::int64_t first, std::int64_t count) const override {
    LineReader reader(file_, line_bytes_ ? *line_bytes_ * first : marks_[first / stride_], 4096);
    if (!line_bytes_)
      for (std::int64_t skipped = first % stride_; skipped > 0; --skipped) reader.next();
    std::vector<float> values;
    for (std::int64_t row = first; row < first + count; ++row) parse(reader.next(), row, values);
    return values;
  }

 private:
  static constexpr std::int64_t most_marks = 1 << 16;

  /// Judges by a few places. Each line's width is checked again as it is read.
  bool has_equal_lines(std::int64_t lines) const {
    constexpr std::int64_t probes = 256;
    if (file_.size() == 0 || file_.size() % lines != 0) return false;
    const std::uint64_t width = file_.size() / lines;
    for (std::int64_t row = 0; row < lines; row += lines / probes)
      if (LineReader(file_, row * width, 4096).next().size() + 1 != width) return false;
    return true;
  }

  void parse(std::string_view line, std::int64_t row, std::vector<float>& values) const {
    if (line_bytes_ && line.size() + 1 != *line_bytes_)
      throw Error(file_.path(), fmt::format("line {} is not as wide as the lines around it; pad all lines to "
                                            "one width, or add a blank line at the end",
                                            row + 1));
    std::int64_t found = 0;
    bool is_valid = true;
    for_each_word(line, [&](std::string_view word) {
      if (word.starts_with('+')) word.remove_prefix(1);
      double value = 0;
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
      is_valid &= error == std::errc() && end == word.data() + word.size() && allows(value);
      if (is_valid) values.push_back(static_cast<float>(value));
      ++found;
    });
    if (is_valid && found == format_.values) return;
    throw Error(file_.path(),
                fmt::format("line {} is '{}', where {} should be", row + 1, printable(line.substr(0, 60)),
                            format_.choices ? fmt::format("a choice from 0 to {}", *format_.choices - 1)
                                            : format_count(format_.values, "number")));
  }

  bool allows(double value) const {
    if (!format_.choices) return std::abs(value) <= std::numeric_limits<float>::max();
    return value >= 0 && value < static_cast<double>(*format_.choices) && value == std::trunc(value);
  }

  InputFile file_;
  NumberFormat format_;
  /// Of each line, if all are equal. Otherwise the marks tell where every `stride_`-th line starts.
  std::optional<std::uint64_t> line_bytes_;
  std::int64_t stride_;
  std::vector<std::uint64_t> marks_;
};

}  // namespace

std::unique_ptr<LabelFile> open_class_labels(const std::filesystem::path& prefix, std::int64_t classes,
                                             const TokenFile& lines) {
  return std::make_unique<ClassLabels>(prefix, classes, lines);
}

std::unique_ptr<LabelFile> open_number_labels(const std::filesystem::path& path, NumberFormat format,
                                              const TokenFile& lines) {
  return std::make_unique<NumberLabels>(path, format, lines);
}

std::int64_t values_per_line(const std::filesystem::path& path) {
  const InputFile file(path);
  std::int64_t count = 0;
  for_each_word(LineReader(file, 0, 4096).next(), [&](std::string_view) { ++count; });
  return count;
}

}  // namespace ckpt::train
