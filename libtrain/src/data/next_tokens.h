#pragma once

#include <memory>

#include "data/token_blocks.h"

namespace ckpt::train {

/// A language model's sample for `text`, which follows the token `before`. If `first_target` is given, both
/// sides gain a position in front, where the model reads <s> and is to predict that.
Sample next_token_sample(std::int64_t id, Token before, Tokens text, std::optional<Token> first_target);

/// Blocks whose every token is predicted from those before it.
class NextTokenBlocks : public TokenBlocks {
 public:
  /// `first_target` goes with `spec.adds_bos`.
  NextTokenBlocks(TokenLines lines, const BlockSpec& spec, std::optional<Token> first_target)
      : TokenBlocks(std::move(lines), spec), first_target_(first_target) {}

  Sample read(const SampleRef& place) const override {
    return next_token_sample(place.id, token_before(place), block(place), first_target_);
  }

 private:
  std::optional<Token> first_target_;
};

/// Samples that also read the end of the samples before them, with padding as the target there.
class ContextWindows : public Dataset {
 public:
  /// The context is at most `window` tokens, and never makes a sample longer than `longest`.
  ContextWindows(std::shared_ptr<const Dataset> blocks, std::int32_t window, std::int32_t longest);

  std::int64_t size() const override { return blocks_->size(); }
  std::vector<SampleRef> list(std::int64_t first, std::int64_t count) const override;
  Sample read(const SampleRef& place) const override;

 private:
  std::shared_ptr<const Dataset> blocks_;
  /// By id, without and with the context.
  std::vector<SampleRef> bare_;
  std::vector<SampleRef> extended_;
};

}  // namespace ckpt::train
