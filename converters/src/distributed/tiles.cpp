#include "distributed/tiles.h"

#include <map>

#include "ckpt/error.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt {
namespace {

[[noreturn]] void refuse() {
  throw Error("its shards leave gaps, overlap or lie on no grid; a rank's save may be missing");
}

/// `shape` is that of the box to fill, which the tiles all span in the dimensions before `axis`.
StoragePtr join_along(std::vector<Tile> tiles, Shape shape, std::size_t axis) {
  if (axis == shape.size()) {
    if (tiles.size() != 1 || tiles.front().values.shape != shape) refuse();
    return values_of(tiles.front().values);
  }
  std::map<std::int64_t, std::vector<Tile>> slabs;
  for (Tile& tile : tiles) slabs[tile.offsets[axis]].push_back(std::move(tile));
  const std::int64_t length = shape[axis];
  std::int64_t covered = 0;
  std::vector<StoragePtr> parts;
  for (auto& [offset, slab] : slabs) {
    shape[axis] = slab.front().values.shape[axis];
    if (offset != covered || shape[axis] > length - covered) refuse();
    covered += shape[axis];
    parts.push_back(join_along(std::move(slab), shape, axis + 1));
  }
  if (covered != length) refuse();
  const std::uint64_t rows =
      element_count({shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(axis)});
  return concatenate(std::move(parts), rows);
}

}  // namespace

Tensor join_tiles(std::vector<Tile> tiles, DType dtype, const Shape& shape) {
  if (element_count(shape) == 0) return make_tensor(dtype, shape, make_storage(""));
  std::erase_if(tiles, [](const Tile& tile) { return tile.values.element_count() == 0; });
  for (const Tile& tile : tiles) {
    if (tile.values.dtype != dtype || tile.offsets.size() != shape.size() ||
        tile.values.shape.size() != shape.size())
      refuse();
  }
  return make_tensor(dtype, shape, join_along(std::move(tiles), shape, 0));
}

}  // namespace ckpt
