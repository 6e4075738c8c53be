#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace ckpt::train {

using Token = std::int32_t;
using Tokens = std::vector<Token>;

// Every dictionary starts with these.
constexpr Token bos_token = 0;
constexpr Token pad_token = 1;
constexpr Token eos_token = 2;
constexpr Token unk_token = 3;
constexpr Token special_token_count = 4;

/// A length that nothing reaches.
constexpr std::int32_t no_limit = std::numeric_limits<std::int32_t>::max();

inline Tokens concatenated(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Cuts a longer sentence to `limit` tokens, of which the last is </s>.
inline void end_within(Tokens& tokens, std::int64_t limit) {
  if (std::ssize(tokens) <= limit) return;
  tokens.resize(limit);
  tokens.back() = eos_token;
}

}  // namespace ckpt::train
