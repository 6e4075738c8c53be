#pragma once

#include <cstdint>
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

}  // namespace ckpt::train
