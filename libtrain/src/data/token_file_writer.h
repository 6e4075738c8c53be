#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

#include "data/tokens.h"
#include "io/output_file.h"

namespace ckpt::train {

/// Writes PREFIX.bin and PREFIX.idx in fairseq's `mmap` format, in constant memory.
class TokenFileWriter {
 public:
  TokenFileWriter(const std::filesystem::path& prefix, Token vocabulary_size);

  /// Appends sentences that lie end to end in `tokens`.
  void append(std::span<const Token> tokens, std::span<const std::int32_t> lengths);
  std::int64_t size() const { return size_; }

  /// Makes both files appear, in place of any earlier ones.
  void commit();

 private:
  template <typename Stored>
  void append_as(std::span<const Token> tokens);
  void write_index();

  std::filesystem::path prefix_;
  OutputFile index_;
  OutputFile data_;
  /// The index has all lengths before the first offset, so they wait here until their number is known.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> lengths_;
  bool is_wide_;
  std::int64_t size_ = 0;
  std::uint64_t data_bytes_ = 0;
};

}  // namespace ckpt::train
