#include "data/token_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <limits>

#include "ckpt/error.h"
#include "host/messages.h"
#include "io/foreign_files.h"

namespace ckpt::train {
namespace {

static_assert(std::endian::native == std::endian::little, "the files are read as they lie");

constexpr std::string_view legacy_magic{"TNTIDX\0\0", 8};
constexpr std::uint64_t mmap_header_bytes = 26;
constexpr std::uint64_t legacy_header_bytes = 48;
constexpr std::int64_t longest_sentence = std::numeric_limits<std::int32_t>::max() / 2;
/// By fairseq's type code. The floating types hold no tokens.
constexpr std::array<std::uint64_t, 11> token_widths{0, 1, 1, 2, 4, 8, 0, 0, 2, 4, 8};

template <typename Number>
std::vector<Number> read_array(const InputFile& file, std::uint64_t offset, std::size_t count) {
  std::vector<Number> numbers(count);
  file.read(offset, as_writable_bytes(std::span(numbers)));
  return numbers;
}

template <typename Number>
Number read_number(const InputFile& file, std::uint64_t offset) {
  return read_array<Number>(file, offset, 1).front();
}

Error damaged(const InputFile& file, std::string_view cause) {
  return {file.path(), fmt::format("{}; the file is truncated or damaged, so run preprocess again", cause)};
}

}  // namespace

TokenFile::TokenFile(const std::filesystem::path& prefix, Token vocabulary_size)
    : index_(with_extension(prefix, ".idx")),
      data_(with_extension(prefix, ".bin")),
      vocabulary_size_(vocabulary_size) {
  const std::string head = index_.head(head_bytes);
  if (head.starts_with(mmap_magic)) {
    read_mmap_header();
  } else if (head.starts_with(legacy_magic)) {
    read_legacy_header();
  } else {
    throw Error(index_.path(),
                explain_foreign_file(head).value_or("it is no index of the mmap, lazy or cached kind"));
  }
  // Finds a .bin of another size now, and not hours into an epoch.
  const std::int64_t last_length = size_ > 0 ? stored_lengths(size_ - 1, 1).front() : 0;
  const std::uint64_t end = size_ > 0 ? locate(size_ - 1, last_length) + last_length * token_bytes_ : 0;
  if (end < data_.size()) {
    throw Error(data_.path(),
                fmt::format("it has {} bytes, but its .idx accounts for {}, so it belongs to another",
                            data_.size(), end),
                Hint{"run preprocess again"});
  }
}

bool TokenFile::exists(const std::filesystem::path& prefix) {
  return std::filesystem::exists(with_extension(prefix, ".idx"));
}

void TokenFile::read_mmap_header() {
  if (index_.size() < mmap_header_bytes) throw damaged(index_, "its header is incomplete");
  lengths_at_ = mmap_header_bytes;
  set_layout(read_number<std::uint64_t>(index_, 9), read_number<std::uint8_t>(index_, 17),
             read_number<std::uint64_t>(index_, 18), sizeof(std::int32_t) + sizeof(std::int64_t));
  offsets_at_ = lengths_at_ + size_ * sizeof(std::int32_t);
}

void TokenFile::read_legacy_header() {
  // Two arrays of one entry more than there are sentences: offsets into the shapes, then into the data.
  lengths_at_ = legacy_header_bytes + 2 * sizeof(std::int64_t);
  if (index_.size() < lengths_at_) throw damaged(index_, "its header is incomplete");
  const auto header = read_array<std::uint64_t>(index_, legacy_magic.size(), 4);
  set_layout(header[0], header[1], header[3], 3 * sizeof(std::int64_t));
  is_legacy_ = true;
  offsets_at_ = legacy_header_bytes + (size_ + 1) * sizeof(std::int64_t);
}

void TokenFile::set_layout(std::uint64_t version, std::uint64_t type_code, std::uint64_t size,
                           std::uint64_t row_bytes) {
  if (version != 1) throw Error(index_.path(), fmt::format("version {} of this format is unknown", version));
  token_bytes_ = type_code < token_widths.size() ? token_widths[type_code] : 0;
  if (token_bytes_ == 0)
    throw Error(index_.path(), fmt::format("type code {} is not one of tokens", type_code));
  if (size > (index_.size() - lengths_at_) / row_bytes)
    throw damaged(index_, fmt::format("it has no room for the {} sentences that it declares", size));
  size_ = static_cast<std::int64_t>(size);
}

std::vector<std::int32_t> TokenFile::stored_lengths(std::int64_t first, std::int64_t count) const {
  std::vector<std::int32_t> result;
  if (is_legacy_) {
    const auto offsets =
        read_array<std::uint64_t>(index_, offsets_at_ + first * sizeof(std::int64_t), count + 1);
    for (std::int64_t row = 0; row < count; ++row)
      result.push_back(
          static_cast<std::int32_t>(std::min<std::uint64_t>(offsets[row + 1] - offsets[row], -1U)));
  } else {
    result = read_array<std::int32_t>(index_, lengths_at_ + first * sizeof(std::int32_t), count);
  }
  if (!std::ranges::all_of(result,
                           [](std::int32_t length) { return length >= 0 && length <= longest_sentence; }))
    throw damaged(index_, "it gives a sentence an impossible length");
  if (std::ranges::count(result, 0) > 0) check_empty_sentences(first, result);
  return result;
}

void TokenFile::check_empty_sentences(std::int64_t first, std::span<const std::int32_t> lengths) const {
  const auto offsets = read_array<std::uint64_t>(index_, offsets_at_ + first * sizeof(std::int64_t),
                                                 std::min(std::ssize(lengths) + 1, size_ - first));
  for (std::size_t index = 0; index + 1 < offsets.size(); ++index)
    if (lengths[index] == 0 && offsets[index + 1] != offsets[index])
      throw damaged(index_, "it gives a sentence an impossible length");

  static std::atomic_flag has_warned;
  if (!has_warned.test_and_set())
    warn(
        "{}: it has sentences without any token, which are read as empty lines. Neither ckpt's nor fairseq's "
        "preprocess writes such, so the file may be damaged",
        index_.path().string());
}

std::vector<std::int32_t> TokenFile::lengths(std::int64_t first, std::int64_t count) const {
  std::vector<std::int32_t> result = stored_lengths(first, count);
  std::ranges::replace(result, 0, 1);
  return result;
}

Tokens TokenFile::sentence(std::int64_t row) const {
  const std::int32_t length = stored_lengths(row, 1).front();
  return length == 0 ? Tokens{eos_token} : stored_tokens(row, 0, length);
}

Tokens TokenFile::tokens(std::int64_t row, std::int64_t offset, std::int64_t count) const {
  return stored_lengths(row, 1).front() == 0 ? Tokens(count, eos_token) : stored_tokens(row, offset, count);
}

std::uint64_t TokenFile::locate(std::int64_t row, std::int64_t count) const {
  const auto position = read_number<std::uint64_t>(index_, offsets_at_ + row * sizeof(std::int64_t));
  const std::uint64_t unit = is_legacy_ ? token_bytes_ : 1;
  const std::uint64_t bytes = count * token_bytes_;
  if (position > data_.size() / unit || bytes > data_.size() - position * unit)
    throw damaged(data_, fmt::format("sentence {} lies beyond its end", row));
  return position * unit;
}

Tokens TokenFile::stored_tokens(std::int64_t row, std::int64_t offset, std::int64_t count) const {
  const std::uint64_t start = locate(row, offset + count) + offset * token_bytes_;
  const auto stored = read_array<std::byte>(data_, start, count * token_bytes_);
  Tokens tokens(count);
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    std::uint64_t token = 0;
    std::memcpy(&token, &stored[index * token_bytes_], token_bytes_);
    if (is_legacy_) --token;  // counted from 1, for Lua
    if (token >= static_cast<std::uint64_t>(vocabulary_size_))
      throw Error(data_.path(),
                  fmt::format("sentence {} holds token {}, but the dictionary has {} symbols; use "
                              "the dictionary that this file was made with",
                              row, token, vocabulary_size_));
    tokens[index] = static_cast<Token>(token);
  }
  return tokens;
}

}  // namespace ckpt::train
