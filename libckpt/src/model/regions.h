#pragma once

#include <cstdint>
#include <span>
#include <vector>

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

/// The regions of one storage lie next to each other in the result. An empty tensor is a region of its own.
std::vector<Region> find_regions(std::span<const Tensor* const> tensors);

}  // namespace ckpt
