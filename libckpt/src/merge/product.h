#pragma once

#include <cstddef>

namespace ckpt::simd {

/// out += scale * left * right, all row-major. `left` is [rows, rank]. `right` and `out` have `columns`
/// values in each row, and their rows lie `stride` apart. No value depends on how a matrix is cut into calls.
struct Product {
  const float* left;
  const float* right;
  float* out;
  std::size_t rows;
  std::size_t rank;
  std::size_t columns;
  std::size_t stride;
  float scale;
};

void add_product(const Product& product);

}  // namespace ckpt::simd
