#pragma once

#include "data/dataset.h"
#include "data/shortening.h"
#include "data/token_lines.h"

namespace ckpt::train {

/// fairseq's --sample-break-mode.
enum class BreakMode {
  none,          ///< full blocks, cut anywhere
  complete,      ///< as many whole lines as fit, and at least one
  complete_doc,  ///< the same, but an empty line ends a block and is dropped
  eos,           ///< one line
};

struct BlockSpec {
  BreakMode mode = BreakMode::none;
  std::int32_t size = 0;
  Shortening shortening;
  /// After the shortening, a longer line is cut to this and ends in </s>.
  std::int32_t line_limit = no_limit;
  /// Each sample starts with <s>, on top of its block.
  bool adds_bos = false;
};

/// Running text, cut into blocks. What a block is to teach is left to a subclass.
class TokenBlocks : public Dataset {
 public:
  TokenBlocks(TokenLines lines, const BlockSpec& spec) : lines_(std::move(lines)), spec_(spec) {}

  std::int64_t size() const final { return lines_.size(); }
  std::vector<SampleRef> list(std::int64_t first, std::int64_t count) const final;

 protected:
  const TokenLines& lines() const { return lines_; }
  const BlockSpec& spec() const { return spec_; }
  /// Without <s>.
  Tokens block(const SampleRef& place) const;
  /// The token before a block, which is </s> at the start of a line.
  Token token_before(const SampleRef& place) const;

 private:
  std::int32_t kept_of(std::int32_t length) const;
  /// Appends up to `most` tokens of what is kept of a line.
  void append_piece(Tokens& tokens, std::int64_t row, std::int64_t offset, std::int64_t most) const;

  TokenLines lines_;
  BlockSpec spec_;
};

}  // namespace ckpt::train
