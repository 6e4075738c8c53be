#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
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
  /// How many values fall into each of equal bins from `low` to `high`, both included.
  /// One bin if those are equal, and none if no value is finite.
  std::vector<std::uint64_t> histogram;
  HeatMap heat_map;
  /// The smallest and the largest finite value, of this tensor and of any that was previewed with it.
  double low = 0;
  double high = 0;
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

/// A preview of each, on bins that they share, so that one histogram can be laid over another.
std::vector<std::optional<Preview>> previews(std::span<const Tensor> tensors,
                                             const PreviewOptions& options = {},
                                             Progress& progress = Progress::unwatched());

}  // namespace ckpt
