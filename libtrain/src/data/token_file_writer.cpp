#include "data/token_file_writer.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "ckpt/error.h"
#include "data/token_file.h"

namespace ckpt::train {
namespace {

constexpr Token first_wide_vocabulary = 65'500;
constexpr std::uint8_t uint16_code = 8;
constexpr std::uint8_t uint32_code = 9;

template <typename Number>
void append_bytes(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

Error spool_failure(const std::filesystem::path& prefix) {
  return {prefix, fmt::format("cannot use a temporary file for its index: {}", std::strerror(errno))};
}

}  // namespace

TokenFileWriter::TokenFileWriter(const std::filesystem::path& prefix, Token vocabulary_size)
    : prefix_(prefix),
      index_(with_extension(prefix, ".idx"), true),
      data_(with_extension(prefix, ".bin"), true),
      lengths_(std::tmpfile(), std::fclose),
      is_wide_(vocabulary_size >= first_wide_vocabulary) {
  if (!lengths_) throw spool_failure(prefix_);
}

template <typename Stored>
void TokenFileWriter::append_as(std::span<const Token> tokens) {
  const std::vector<Stored> stored(tokens.begin(), tokens.end());
  const auto bytes = as_bytes(std::span(stored));
  data_.write(data_bytes_, bytes);
  data_bytes_ += bytes.size();
}

void TokenFileWriter::append(std::span<const Token> tokens, std::span<const std::int32_t> lengths) {
  if (lengths.empty()) return;
  is_wide_ ? append_as<std::uint32_t>(tokens) : append_as<std::uint16_t>(tokens);
  if (std::fwrite(lengths.data(), lengths.size_bytes(), 1, lengths_.get()) != 1) throw spool_failure(prefix_);
  size_ += std::ssize(lengths);
}

void TokenFileWriter::write_index() {
  std::string header(mmap_magic);
  append_bytes(header, std::uint64_t{1});
  append_bytes(header, is_wide_ ? uint32_code : uint16_code);
  append_bytes(header, size_);
  index_.write(0, header);

  constexpr std::int64_t rows_at_once = 1 << 16;
  const std::uint64_t offsets_at = header.size() + size_ * sizeof(std::int32_t);
  if (std::fseek(lengths_.get(), 0, SEEK_SET) != 0) throw spool_failure(prefix_);
  std::int64_t offset = 0;
  for (std::int64_t row = 0; row < size_; row += rows_at_once) {
    std::vector<std::int32_t> lengths(std::min(rows_at_once, size_ - row));
    if (std::fread(lengths.data(), std::span(lengths).size_bytes(), 1, lengths_.get()) != 1)
      throw spool_failure(prefix_);
    std::vector<std::int64_t> offsets;
    offsets.reserve(lengths.size());
    for (const std::int64_t length : lengths)
      offsets.push_back(std::exchange(offset, offset + length * (is_wide_ ? 4 : 2)));
    index_.write(header.size() + row * sizeof(std::int32_t), as_bytes(std::span(lengths)));
    index_.write(offsets_at + row * sizeof(std::int64_t), as_bytes(std::span(offsets)));
  }
}

void TokenFileWriter::commit() {
  write_index();
  data_.commit();
  index_.commit();
}

}  // namespace ckpt::train
