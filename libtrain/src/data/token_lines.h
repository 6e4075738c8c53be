#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/token_file.h"

namespace ckpt::train {

/// `train`, `train1`, `train2` and so on.
inline std::string part_name(const std::string& split, int part) {
  return part == 0 ? split : split + std::to_string(part);
}

/// The sentences of several files, one file after the other. Any thread may read.
class TokenLines {
 public:
  const TokenFile& append(const std::filesystem::path& prefix, Token vocabulary_size,
                          std::int64_t copies = 1);
  /// Throws unless the files of both have as many lines, one by one.
  void check_aligned_with(const TokenLines& other) const;

  bool has_files() const { return !parts_.empty(); }
  std::int64_t size() const { return size_; }
  std::vector<std::int32_t> lengths(std::int64_t first, std::int64_t count) const;
  Tokens line(std::int64_t row) const;
  /// `count` tokens of a line, from the one at `offset`.
  Tokens piece(std::int64_t row, std::int64_t offset, std::int64_t count) const;

  /// The file that holds a line, and its row there.
  std::pair<const TokenFile&, std::int64_t> locate(std::int64_t row) const;

 private:
  struct Part {
    std::shared_ptr<const TokenFile> file;
    /// The row after its last copy.
    std::int64_t end;
  };

  std::vector<Part> parts_;
  std::int64_t size_ = 0;
};

}  // namespace ckpt::train
