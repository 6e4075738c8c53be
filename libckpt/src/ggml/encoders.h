#pragma once

#include <span>

#include "ckpt/quantize.h"
#include "ggml/layouts.h"

namespace ckpt::ggml {

/// The most values that one call encodes.
inline constexpr std::size_t batch_values = 4096;

/// The values of whole blocks, and how much each matters. `importance` may be empty.
struct Batch {
  std::span<const float> values;
  std::span<const float> importance;
};

// Each fills as many blocks as the batch has. Without importance, those of 32 values equal ggml's own.
QuantizationError encode_blocks(Batch batch, Q40* blocks);
QuantizationError encode_blocks(Batch batch, Q41* blocks);
QuantizationError encode_blocks(Batch batch, Q50* blocks);
QuantizationError encode_blocks(Batch batch, Q51* blocks);
QuantizationError encode_blocks(Batch batch, Q80* blocks);
QuantizationError encode_blocks(Batch batch, Q4K* blocks);
QuantizationError encode_blocks(Batch batch, Q5K* blocks);
QuantizationError encode_blocks(Batch batch, Q6K* blocks);

}  // namespace ckpt::ggml
