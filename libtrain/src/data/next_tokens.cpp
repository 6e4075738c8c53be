#include "data/next_tokens.h"

namespace ckpt::train {

Sample next_token_sample(std::int64_t id, Token before, Tokens text, std::optional<Token> first_target) {
  Sample sample{.id = id, .source = concatenated({before}, text), .target = std::move(text)};
  sample.source.pop_back();
  if (first_target) {
    sample.source.insert(sample.source.begin(), bos_token);
    sample.target.insert(sample.target.begin(), *first_target);
  }
  return sample;
}

ContextWindows::ContextWindows(std::shared_ptr<const Dataset> blocks, std::int32_t window,
                               std::int32_t longest)
    : blocks_(std::move(blocks)), bare_(blocks_->list(0, blocks_->size())), extended_(bare_) {
  std::int32_t available = 0;
  for (SampleRef& place : extended_) {
    const std::int32_t own = place.size.source;
    const std::int32_t length = own + std::clamp(longest - own, 0, available);
    place.size = {length, length};
    available += std::min(own, window - available);
  }
}

std::vector<SampleRef> ContextWindows::list(std::int64_t first, std::int64_t count) const {
  const auto at = [&](std::int64_t row) {
    return std::ranges::lower_bound(extended_, row, {}, &SampleRef::row);
  };
  return {at(first), at(first + count)};
}

Sample ContextWindows::read(const SampleRef& place) const {
  Sample sample = blocks_->read(bare_[place.id]);
  const auto missing = [&] { return place.size.source - std::ssize(sample.source); };
  sample.target.insert(sample.target.begin(), missing(), pad_token);
  for (std::int64_t id = place.id - 1; missing() > 0; --id) {
    const Tokens earlier = blocks_->read(bare_[id]).source;
    sample.source.insert(sample.source.begin(), earlier.end() - std::min(missing(), std::ssize(earlier)),
                         earlier.end());
  }
  return sample;
}

}  // namespace ckpt::train
