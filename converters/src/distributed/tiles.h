#pragma once

#include <map>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// A box of a larger tensor.
struct Tile {
  Shape offsets;
  Tensor values;
};

/// The tensor that the tiles make up. Throws unless they cover it exactly, and those in one place agree.
Tensor join_tiles(std::vector<Tile> tiles, DType dtype, const Shape& shape, const std::string& name);

/// The tensors of a safetensors file that torch.distributed.checkpoint wrote, by their names.
std::map<std::string, Tile> saved_tiles(const Checkpoint& file);

}  // namespace ckpt
