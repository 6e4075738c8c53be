#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "hdf5/library.h"

namespace ckpt::hdf5 {

/// Chunks of about 1 MiB that are each one run of the row-major values.
class ChunkGrid {
 public:
  explicit ChunkGrid(const Tensor& tensor)
      : shape_(tensor.shape), chunk_(tensor.shape.begin(), tensor.shape.end()), axis_(shape_.size() - 1) {
    const std::uint64_t target = (std::uint64_t{1} << 20) / size_of(tensor.dtype);
    for (; axis_ > 0 && step_ * shape_[axis_] <= target; --axis_) step_ *= shape_[axis_];
    std::fill_n(chunk_.begin(), axis_, 1);
    chunk_[axis_] = std::min<std::uint64_t>(shape_[axis_], target / step_);
    per_line_ = (shape_[axis_] + chunk_[axis_] - 1) / chunk_[axis_];
    count_ = tensor.element_count() / step_ / shape_[axis_] * per_line_;
  }

  const std::vector<hsize_t>& chunk_shape() const { return chunk_; }
  std::uint64_t count() const { return count_; }
  std::uint64_t capacity() const { return chunk_[axis_] * step_; }

  /// The first element of a chunk, and how many of its elements exist.
  std::pair<std::uint64_t, std::uint64_t> range(std::uint64_t index) const {
    const std::uint64_t at = index % per_line_ * chunk_[axis_];
    return {(index / per_line_ * shape_[axis_] + at) * step_,
            std::min<std::uint64_t>(chunk_[axis_], shape_[axis_] - at) * step_};
  }

  std::vector<hsize_t> origin(std::uint64_t index) const {
    std::vector<hsize_t> position(shape_.size());
    std::uint64_t element = range(index).first;
    for (std::size_t axis = shape_.size(); axis-- > 0; element /= shape_[axis])
      position[axis] = element % shape_[axis];
    return position;
  }

 private:
  Shape shape_;
  std::vector<hsize_t> chunk_;
  std::size_t axis_;
  std::uint64_t step_ = 1;
  std::uint64_t per_line_ = 0;
  std::uint64_t count_ = 0;
};

/// HDF5's shuffle filter, which groups the bytes by their place in an element, and then its deflate filter.
std::string compress_chunk(const Tensor& tensor, const ChunkGrid& grid, std::uint64_t index, int level);

}  // namespace ckpt::hdf5
