#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ckpt/inspect.h"

namespace ckpt {

/// A tensor as a matrix: its first dimension longer than 1 runs down, and all the others across.
/// A vector is one row.
struct HeatMap {
  std::size_t rows = 0;
  std::size_t columns = 0;
  /// Each cell is the root mean square of a block of values, not a value itself.
  bool pooled = false;
  /// Row-major. NaN where any value of the cell is not finite.
  std::vector<double> cells;
};

/// What a tensor's values look like, in a size that does not depend on the tensor's.
struct Preview {
  Statistics statistics;
  /// How many values fall into each of equal bins from `statistics.min` to `statistics.max`, both included.
  /// One bin if those are equal, and none if no value is finite.
  std::vector<std::uint64_t> histogram;
  HeatMap heat_map;
};

struct PreviewOptions {
  std::size_t bins = 64;
  /// The most rows, and the most columns, of the heat map.
  std::size_t cells = 128;
};

/// Reads every value twice. Null if there are none, if they are not single real numbers, or if the view
/// repeats a small storage too often to be read.
std::optional<Preview> preview(const Tensor& tensor, const PreviewOptions& options = {},
                               Progress& progress = Progress::unwatched());

}  // namespace ckpt
