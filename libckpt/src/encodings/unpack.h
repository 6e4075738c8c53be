#pragma once

#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

inline std::int64_t divide_up(std::int64_t count, std::int64_t step) {
  return count / step + (count % step != 0 ? 1 : 0);
}

/// Each row of int32 `words` is a stream of `columns` numbers of 1 to 8 `bits`, lowest bits first. Gives them
/// as uint8. Throws if the rows have another length.
Tensor unpack_bits(const Tensor& words, std::int64_t bits, std::int64_t columns);

enum class NibbleOrder : std::uint8_t { low_first, high_first };

/// Each byte of `packed`, whatever its dtype, holds two indices into a codebook of 16 values.
Tensor look_up_nibbles(const Tensor& packed, Shape shape, std::vector<float> codebook, NibbleOrder order);

}  // namespace ckpt
