#pragma once

#include "gpu/numbers.h"

namespace ckpt::train::gpu {

/// The rows of one band.
struct Band {
  std::int64_t first;
  std::int64_t end;

  CKPT_DEVICE Band(std::int64_t index, std::int64_t rows)
      : first(index * band_rows), end(first + band_rows < rows ? first + band_rows : rows) {}
};

inline std::int64_t count_blocks(const AddBands& add) { return add.parts * count_packs(add.width); }

/// A block takes one pack of one part, and its threads share the bands.
template <typename Number, typename Block>
CKPT_DEVICE void execute(const AddBands& add, const Block& block) {
  const std::int64_t part = block.index / count_packs(add.width);
  const Columns columns(block.index % count_packs(add.width), add.width);
  const auto sum_own_bands = [&](int thread) {
    Pack own;
    for (std::int64_t band = thread; band < add.band_count; band += block_threads) {
      const Pack terms = Row<float>(add.bands, part * add.band_count + band, add.width).load(columns);
      columns.for_each_lane([&](int lane) { own[lane] += terms[lane]; });
    }
    return own;
  };
  const Pack sums = block.reduce(sum_own_bands, Plus());
  block.run([&](int thread) {
    if (thread > 0) return;
    const Row<Number> gradients(add.gradients[part]);
    Pack gradient = gradients.load(columns);
    columns.for_each_lane([&](int lane) { gradient[lane] += sums[lane]; });
    gradients.store(columns, gradient);
  });
}

}  // namespace ckpt::train::gpu
