#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "data/tokens.h"
#include "io/input_file.h"

namespace ckpt::train {

/// Starts the .idx file of fairseq's `mmap` format.
constexpr std::string_view mmap_magic{"MMIDIDX\0\0", 9};

/// `prefix` with an extension added, whatever dots it holds.
inline std::filesystem::path with_extension(std::filesystem::path prefix, std::string_view extension) {
  return prefix += extension;
}

/// The sentences of PREFIX.idx and PREFIX.bin, in fairseq's `mmap` or older `TNTIDX` format.
/// Opening reads only the header, and nothing is kept per sentence. Any thread may read.
class TokenFile {
 public:
  /// Reading a token outside the vocabulary is an error.
  TokenFile(const std::filesystem::path& prefix, Token vocabulary_size);
  static bool exists(const std::filesystem::path& prefix);

  const std::filesystem::path& index_path() const { return index_.path(); }
  std::int64_t size() const { return size_; }
  /// A sentence that is stored without any token reads as </s> alone, as an empty line does.
  std::vector<std::int32_t> lengths(std::int64_t first, std::int64_t count) const;
  Tokens sentence(std::int64_t row) const;
  /// `count` tokens from the one at `offset` in a sentence. Sentences lie end to end, so they may span
  /// several.
  Tokens tokens(std::int64_t row, std::int64_t offset, std::int64_t count) const;

 private:
  void read_mmap_header();
  void read_legacy_header();
  void set_layout(std::uint64_t version, std::uint64_t type_code, std::uint64_t size,
                  std::uint64_t row_bytes);
  std::vector<std::int32_t> stored_lengths(std::int64_t first, std::int64_t count) const;
  /// Tells sentences without tokens from a stretch of the index that was wiped: the next starts where they
  /// do.
  void check_empty_sentences(std::int64_t first, std::span<const std::int32_t> lengths) const;
  Tokens stored_tokens(std::int64_t row, std::int64_t offset, std::int64_t count) const;
  /// Where a sentence starts in the data, which must hold `count` tokens from there.
  std::uint64_t locate(std::int64_t row, std::int64_t count) const;

  InputFile index_;
  InputFile data_;
  Token vocabulary_size_;
  bool is_legacy_ = false;
  std::int64_t size_ = 0;
  std::uint64_t token_bytes_ = 0;
  /// Where the index keeps the sentences' lengths and their offsets.
  std::uint64_t lengths_at_ = 0;
  std::uint64_t offsets_at_ = 0;
};

}  // namespace ckpt::train
