#include "distributed/tiles.h"

#include <map>

#include "ckpt/error.h"
#include "container/json_values.h"
#include "distributed/replicas.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

[[noreturn]] void refuse(const std::string& name) {
  throw Error("the shards of " + name + " leave gaps, overlap or lie on no grid",
              Hint{"a rank's save may be missing"});
}

/// `shape` is that of the box to fill, which the tiles all span in the dimensions before `axis`.
StoragePtr join_along(std::vector<Tile> tiles, Shape shape, std::size_t axis, const std::string& name) {
  if (axis == shape.size()) {
    std::vector<Tensor> copies;
    for (Tile& tile : tiles) {
      if (tile.values.shape != shape) refuse(name);
      copies.push_back(std::move(tile.values));
    }
    if (copies.empty()) refuse(name);
    return values_of(join_replicas(copies, name));
  }
  std::map<std::int64_t, std::vector<Tile>> slabs;
  for (Tile& tile : tiles) slabs[tile.offsets[axis]].push_back(std::move(tile));
  const std::int64_t length = shape[axis];
  std::int64_t covered = 0;
  std::vector<StoragePtr> parts;
  for (auto& [offset, slab] : slabs) {
    shape[axis] = slab.front().values.shape[axis];
    if (offset != covered || shape[axis] > length - covered) refuse(name);
    covered += shape[axis];
    parts.push_back(join_along(std::move(slab), shape, axis + 1, name));
  }
  if (covered != length) refuse(name);
  const std::uint64_t rows =
      element_count({shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(axis)});
  return concatenate(std::move(parts), rows);
}

}  // namespace

Tensor join_tiles(std::vector<Tile> tiles, DType dtype, const Shape& shape, const std::string& name) {
  if (element_count(shape) == 0) return make_tensor(dtype, shape, make_storage(""));
  std::erase_if(tiles, [](const Tile& tile) { return tile.values.element_count() == 0; });
  for (const Tile& tile : tiles) {
    if (tile.values.dtype != dtype || tile.offsets.size() != shape.size() ||
        tile.values.shape.size() != shape.size())
      refuse(name);
  }
  return make_tensor(dtype, shape, join_along(std::move(tiles), shape, 0, name));
}

std::map<std::string, Tile> saved_tiles(const Checkpoint& file) {
  const Value places = file.source.metadata["DCP_SHARDING_INFO"];
  std::map<std::string, Value> offsets;
  for_each_member(
      places.text() ? parse_json(std::string(*places.text())) : Value(),
      [&](const std::string& name, const Value& place) { offsets[name] = place["saved_offsets"]; });
  std::map<std::string, Tile> tiles;
  for_each_member(file.root, [&](const std::string& name, const Value& tensor) {
    if (!offsets[name].sequence() || !tensor.record()->encoding.empty())
      throw Error("its metadata does not say which part of " + name + " it holds");
    tiles.emplace(name, Tile{shape_from(offsets[name]), *tensor.tensor()});
  });
  return tiles;
}

}  // namespace ckpt
