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

inline std::int64_t count_blocks(const AddBands& add) { return count_tiles(add.parts * add.width); }

template <typename Number, typename Block>
CKPT_DEVICE void execute(const AddBands& add, const Block& block) {
  block.run([&](int thread) {
    const std::int64_t place = block.index * block_threads + thread;
    const std::int64_t part = place / add.width;
    const std::int64_t column = place % add.width;
    if (part >= add.parts) return;
    float sum = load<Number>(add.gradients[part], column);
    for (std::int64_t band = 0; band < add.band_count; ++band)
      sum += add.bands[(part * add.band_count + band) * add.width + column];
    store<Number>(add.gradients[part], column, sum);
  });
}

}  // namespace ckpt::train::gpu
