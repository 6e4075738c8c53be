#pragma once
// The inner loops of quantizing. A *group* is 16 or 32 values that share a grid.

#include <cstddef>
#include <cstdint>
#include <span>

#include "ckpt/quantize.h"

namespace ckpt::ggml {

/// The values `step * level + offset`.
struct Grid {
  float step = 0;
  float offset = 0;
};

/// The integers that a code can stand for. The grid has an offset if, and only if, they start at zero.
struct Levels {
  int low;
  int high;

  constexpr bool has_offset() const { return low == 0; }
};

/// Tries to spread each group over `first`, `first + spacing`, ... more steps than the levels have.
struct Search {
  float first;
  float spacing;
  int trials;
};

// In each of these, `grids` has an entry for each group of `values`.

/// The grids that just reach each group's extremes.
void span_grids(std::span<const float> values, Levels levels, std::span<Grid> grids);

/// The grids of least weighted squared error that the search finds, none with an offset above zero. The
/// weights are `importance`, which is as long as `values`, or else empty.
void search_grids(std::span<const float> values, std::span<const float> importance, Levels levels,
                  Search search, std::span<Grid> grids);

/// Gives each value the nearest level of its grid, less `levels.low`. The error is that under the `stored`
/// grids, whose numbers may have been rounded. It is not finite if a value or a grid is not.
QuantizationError round_to_grids(std::span<const float> values, Levels levels, std::span<const Grid> grids,
                                 std::span<const Grid> stored, std::uint8_t* codes);

}  // namespace ckpt::ggml
