#pragma once

// A vision transformer's positions are a few for class tokens, and then a square grid of patches, row by row.

#include <optional>

#include "fit/supply.h"

namespace ckpt {

/// True if `name` is a table of positions in the module that has a patch embedding among `weights`.
bool is_patch_grid(std::string_view name, const Weights& weights);

/// How many positions come before the grids of both shapes. Null if they are no two square grids.
std::optional<std::int64_t> class_positions(const Shape& from, const Shape& to);

/// As overlaid(), with each patch in its old row and column. The shapes have class_positions().
Tensor overlaid_grid(const Tensor& base, const Tensor& top);

}  // namespace ckpt
