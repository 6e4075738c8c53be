#pragma once

#include "gpu/numbers.h"

namespace ckpt::train::gpu {

inline std::int64_t count_blocks(const AdamUpdate& update) { return count_tiles(count_packs(update.count)); }

template <typename Number, typename Block>
CKPT_DEVICE void execute(const AdamUpdate& update, const Block& block) {
  const kernels::AdamStep& step = update.step;
  const Row<Number> rounded(update.weights);
  const Row<float> masters(update.master_weights), means(update.mean), squares(update.square);
  block.run([&](int thread) {
    const Columns columns(block.index * block_threads + thread, update.count);
    if (columns.count <= 0) return;
    const Pack scaled = Row<Number>(update.gradient).load(columns);
    Pack weight = update.master_weights ? masters.load(columns) : rounded.load(columns);
    Pack mean = means.load(columns), square = squares.load(columns);
    columns.for_each_lane([&](int lane) {
      const float gradient = update.gradient_factor * scaled[lane];
      mean[lane] += step.mean_share * (gradient - mean[lane]);
      square[lane] += step.square_share * (gradient * gradient - square[lane]);
      weight[lane] = weight[lane] - update.decay * weight[lane] -
                     step.rate * mean[lane] / (sqrtf(square[lane]) + step.epsilon);
    });
    means.store(columns, mean);
    squares.store(columns, square);
    masters.store(columns, weight);
    rounded.store(columns, weight);
  });
}

}  // namespace ckpt::train::gpu
