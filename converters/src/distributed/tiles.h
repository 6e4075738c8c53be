#pragma once

#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// A box of a larger tensor.
struct Tile {
  Shape offsets;
  Tensor values;
};

/// The tensor that the tiles make up. Throws unless they cover it exactly.
Tensor join_tiles(std::vector<Tile> tiles, DType dtype, const Shape& shape);

}  // namespace ckpt
