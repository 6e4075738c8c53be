#pragma once

#include "gpu/numbers.h"

namespace ckpt::train::gpu {

inline constexpr std::int64_t adam_block_weights = 8 * block_threads;

inline std::int64_t count_blocks(const AdamUpdate& update) {
  return (update.count + adam_block_weights - 1) / adam_block_weights;
}

template <typename Number, typename Block>
CKPT_DEVICE void execute(const AdamUpdate& update, const Block& block) {
  const kernels::AdamStep& step = update.step;
  for_each_column(block, adam_block_weights, [&](std::int64_t offset) {
    const std::int64_t at = block.index * adam_block_weights + offset;
    if (at >= update.count) return;
    const float gradient = update.gradient_factor * load<Number>(update.gradient, at);
    const float mean = update.mean[at] + step.mean_share * (gradient - update.mean[at]);
    const float square = update.square[at] + step.square_share * (gradient * gradient - update.square[at]);
    const float old = update.master_weights ? update.master_weights[at] : load<Number>(update.weights, at);
    const float weight = old - update.decay * old - step.rate * mean / (sqrtf(square) + step.epsilon);
    update.mean[at] = mean;
    update.square[at] = square;
    store<float>(update.master_weights, at, weight);
    store<Number>(update.weights, at, weight);
  });
}

}  // namespace ckpt::train::gpu
