#include "data/token_lines.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/error.h"

namespace ckpt::train {

const TokenFile& TokenLines::append(const std::filesystem::path& prefix, Token vocabulary_size,
                                    std::int64_t copies) {
  auto file = std::make_shared<const TokenFile>(prefix, vocabulary_size);
  size_ += copies * file->size();
  parts_.push_back({std::move(file), size_});
  return *parts_.back().file;
}

void TokenLines::check_aligned_with(const TokenLines& other) const {
  const auto size_of = [](const Part& part) { return part.file->size(); };
  const auto [own, theirs] = std::ranges::mismatch(parts_, other.parts_, {}, size_of, size_of);
  if (own == parts_.end() && theirs == other.parts_.end()) return;
  if (own == parts_.end() || theirs == other.parts_.end())
    throw Error((own == parts_.end() ? theirs : own)->file->index_path(),
                "a file that goes with it, line by line, is missing");
  throw Error(theirs->file->index_path(), fmt::format("it has {} sentences, but {} has {}", size_of(*theirs),
                                                      own->file->index_path().string(), size_of(*own)));
}

std::pair<const TokenFile&, std::int64_t> TokenLines::locate(std::int64_t row) const {
  const auto part = std::ranges::upper_bound(parts_, row, {}, &Part::end);
  const std::int64_t start = part == parts_.begin() ? 0 : std::prev(part)->end;
  return {*part->file, (row - start) % part->file->size()};
}

std::vector<std::int32_t> TokenLines::lengths(std::int64_t first, std::int64_t count) const {
  std::vector<std::int32_t> result;
  while (std::ssize(result) < count) {
    const auto [file, row] = locate(first + std::ssize(result));
    const auto more = file.lengths(row, std::min(count - std::ssize(result), file.size() - row));
    result.insert(result.end(), more.begin(), more.end());
  }
  return result;
}

Tokens TokenLines::line(std::int64_t row) const {
  const auto [file, local] = locate(row);
  return file.sentence(local);
}

Tokens TokenLines::piece(std::int64_t row, std::int64_t offset, std::int64_t count) const {
  const auto [file, local] = locate(row);
  return file.tokens(local, offset, count);
}

}  // namespace ckpt::train
