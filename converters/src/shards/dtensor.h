#pragma once

// PyTorch's two tensors that know their place in a larger one: DTensor, and the older ShardedTensor.

#include "distributed/tiles.h"
#include "shards/ranks.h"

namespace ckpt {

bool is_distributed_tensor(const Value& value);

/// What the ranks hold of one.
struct TiledTensor {
  DType dtype = DType::float32;
  Shape shape;
  std::vector<Tile> tiles;
};

TiledTensor tiles_of(const PerRank& tensors, const std::string& name);

}  // namespace ckpt
