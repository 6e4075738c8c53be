#pragma once

#include <cstddef>
#include <cstdint>

namespace ckpt::train::kernels {

/// A matrix in anyone's memory, with any strides.
template <typename Element>
struct MatrixView {
  const Element* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t row_stride = 0;
  std::size_t column_stride = 1;

  Element at(std::size_t row, std::size_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  MatrixView transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  /// At most `count` rows.
  MatrixView slice(std::size_t first, std::size_t count) const {
    return {data + first * row_stride, count < rows - first ? count : rows - first, columns, row_stride,
            column_stride};
  }
  MatrixView slice_columns(std::size_t first, std::size_t count) const {
    return transposed().slice(first, count).transposed();
  }
};

using View = MatrixView<float>;
using Bf16View = MatrixView<std::uint16_t>;

/// Where a product goes.
struct Destination {
  float* data = nullptr;
  std::size_t row_stride = 0;
  /// To what is there, which is otherwise never read.
  bool adds = false;

  Destination from(std::size_t row, std::size_t column) const {
    return {data + row * row_stride + column, row_stride, adds};
  }
};

}  // namespace ckpt::train::kernels
