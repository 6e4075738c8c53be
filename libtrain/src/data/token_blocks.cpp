#include "data/token_blocks.h"

#include <utility>

namespace ckpt::train {
namespace {

/// Packs lines into blocks as they come.
class BlockCutter {
 public:
  BlockCutter(const BlockSpec& spec, std::int64_t first_id) : spec_(spec), first_id_(first_id) {}

  void add_line(std::int64_t row, std::int32_t length) {
    if (spec_.mode == BreakMode::none) {
      for (std::int32_t offset = 0; offset < length;) {
        const std::int32_t taken = std::min(length - offset, spec_.size - filled_);
        extend(row, std::exchange(offset, offset + taken), taken);
        if (filled_ == spec_.size) close();
      }
    } else if (spec_.mode == BreakMode::complete_doc && length == 1) {
      close();
    } else {
      if (spec_.mode == BreakMode::eos || length > spec_.size - filled_) close();
      extend(row, 0, length);
    }
  }

  std::vector<SampleRef> finish() && {
    close();
    return std::move(blocks_);
  }

 private:
  void extend(std::int64_t row, std::int32_t offset, std::int32_t length) {
    if (filled_ == 0)
      blocks_.push_back({.row = row, .id = first_id_ + std::ssize(blocks_), .offset = offset});
    filled_ += length;
  }

  void close() {
    if (filled_ == 0) return;
    const std::int32_t length = std::exchange(filled_, 0) + spec_.adds_bos;
    blocks_.back().size = {length, length};
  }

  BlockSpec spec_;
  std::int64_t first_id_;
  std::vector<SampleRef> blocks_;
  /// Tokens in the last block, while it is open.
  std::int32_t filled_ = 0;
};

}  // namespace

std::int32_t TokenBlocks::kept_of(std::int32_t length) const {
  return std::min({length, spec_.shortening.limit, spec_.line_limit});
}

std::vector<SampleRef> TokenBlocks::list(std::int64_t first, std::int64_t count) const {
  constexpr std::int64_t rows_at_once = 1 << 16;
  BlockCutter cutter(spec_, first);
  for (std::int64_t row = first; row < first + count;)
    for (const std::int32_t length : lines_.lengths(row, std::min(rows_at_once, first + count - row)))
      cutter.add_line(row++, kept_of(length));
  return std::move(cutter).finish();
}

void TokenBlocks::append_piece(Tokens& tokens, std::int64_t row, std::int64_t offset,
                               std::int64_t most) const {
  const std::int32_t length = lines_.lengths(row, 1).front();
  const std::int64_t end = std::min<std::int64_t>(kept_of(length), offset + most);
  const Tokens piece = lines_.piece(row, spec_.shortening.start(row, length) + offset, end - offset);
  tokens.insert(tokens.end(), piece.begin(), piece.end());
  if (end == spec_.line_limit && length > end) tokens.back() = eos_token;
}

Tokens TokenBlocks::block(const SampleRef& place) const {
  const std::int64_t length = place.size.source - spec_.adds_bos;
  Tokens tokens;
  tokens.reserve(length);
  for (std::int64_t row = place.row; std::ssize(tokens) < length; ++row)
    append_piece(tokens, row, row == place.row ? place.offset : 0, length - std::ssize(tokens));
  return tokens;
}

Token TokenBlocks::token_before(const SampleRef& place) const {
  if (place.offset == 0) return eos_token;
  Tokens tokens;
  append_piece(tokens, place.row, place.offset - 1, 1);
  return tokens.front();
}

}  // namespace ckpt::train
