#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <functional>

#include "model/views.h"

namespace ckpt {

/// A group of views of one storage whose extents overlap. It can become a storage of its own.
struct Region {
  StoragePtr storage;
  Extent extent;
  /// Positions in the list of tensors, ascending.
  std::vector<std::size_t> members;
  /// All the members are the very same view.
  bool is_one_view = true;
  /// The extent, or less for one view with holes, such as a few columns of a matrix.
  std::uint64_t reachable_bytes = 0;
};

/// Visits the regions of each storage in turn, which may move their members to other storages.
/// An empty tensor is a region of its own.
void for_each_storage(std::span<const Tensor* const> tensors,
                      const std::function<void(std::span<Region>)>& visit);
void for_each_region(std::span<const Tensor* const> tensors, const std::function<void(const Region&)>& visit);

}  // namespace ckpt
