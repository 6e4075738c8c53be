#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// One dimension of a view.
struct Axis {
  std::uint64_t length;
  std::uint64_t from;  ///< bytes per step in the storage
  std::uint64_t to;    ///< and in the row-major values

  /// The bytes of the storage between its first step and its last.
  std::uint64_t reach() const { return (length - 1) * from; }
  bool operator==(const Axis&) const = default;
};

/// Some steps along each axis of a view, and where their first element lies and goes.
struct Box {
  std::vector<Axis> axes;
  std::uint64_t source = 0;
  std::uint64_t target = 0;
  std::size_t element_size = 1;

  std::uint64_t byte_count() const;
  bool operator==(const Box&) const = default;
};

/// All of a view, outermost axis first.
Box box_of(const Tensor& tensor);
/// The few boxes that make up the row-major bytes [begin, end) of `whole`. Targets count from `begin`.
std::vector<Box> boxes_in(const Box& whole, std::uint64_t begin, std::uint64_t end);
/// Cuts `box` across the axis that spreads it furthest over its storage, and returns the second half.
Box split_off_half(Box& box);
/// Copies the box from `storage` to its place in `out`, in bounded memory.
void read_box(const Storage& storage, Box box, std::byte* out);

}  // namespace ckpt
