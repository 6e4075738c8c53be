#include "distributed/tiles.h"

#include <algorithm>
#include <map>

#include "ckpt/error.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/limits.h"

namespace ckpt {
namespace {

/// Tensors joined along an inner dimension: each row is one row of every part in turn.
class InterleavedStorage final : public Storage {
 public:
  InterleavedStorage(std::vector<StoragePtr> parts, std::uint64_t rows)
      : parts_(std::move(parts)), rows_(rows) {
    for (const StoragePtr& part : parts_)
      starts_.push_back(checked_add(starts_.back(), part->size() / rows_));
  }

  std::uint64_t size() const override { return starts_.back() * rows_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const std::uint64_t row = offset / starts_.back();
      const std::uint64_t column = offset % starts_.back();
      const auto part =
          static_cast<std::size_t>(std::ranges::upper_bound(starts_, column) - starts_.begin() - 1);
      const std::size_t count = std::min<std::uint64_t>(out.size(), starts_[part + 1] - column);
      parts_[part]->read(row * (starts_[part + 1] - starts_[part]) + column - starts_[part],
                         out.first(count));
      offset += count;
      out = out.subspan(count);
    }
  }

  void verify() const override {
    for (const StoragePtr& part : parts_) part->verify();
  }

 private:
  std::vector<StoragePtr> parts_;
  std::uint64_t rows_;
  std::vector<std::uint64_t> starts_ = {0};
};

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
  if (rows == 1 || parts.size() == 1) return concatenate(std::move(parts));
  return std::make_shared<InterleavedStorage>(std::move(parts), rows);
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
