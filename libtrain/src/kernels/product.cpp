#include "kernels/product.h"

#include "kernels/targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/matrix-inl.h"

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

// A block of the right matrix stays in the second cache while each tile's rows of the left, in the first,
// pass over all of it.
constexpr std::size_t block_depth = 256;
constexpr std::size_t block_columns = 256;
constexpr std::size_t panel_columns = tile_vectors * lanes;
constexpr std::size_t strip_rows = 16 * tile_rows;

View block_at(View right, std::size_t row, std::size_t column) {
  return right.slice(row, block_depth).slice_columns(column, block_columns);
}

/// Down the matrix, and then across. Empty after the last.
View block_after(View right, std::size_t row, std::size_t column) {
  if (row + block_depth < right.rows) return block_at(right, row + block_depth, column);
  return column + block_columns < right.columns ? block_at(right, 0, column + block_columns) : View();
}

/// Asks for a transposed block one column at a time, so that it arrives while the one before is multiplied.
/// The hardware does this for the others.
class Prefetcher {
 public:
  explicit Prefetcher(View block) : block_(block), column_(block.row_stride == 1 ? 0 : block.columns) {}

  void advance() {
    if (column_ == block_.columns) return;
    const float* const values = block_.data + column_++ * block_.column_stride;
    for (std::size_t row = 0; row < block_.rows; row += cache_line) hwy::Prefetch(values + row);
  }

 private:
  View block_;
  std::size_t column_;
};

/// A block of the right matrix, as panels that are a tile wide and lie end to end.
class Panels {
 public:
  void assign(View block) {
    depth_ = block.rows;
    columns_ = block.columns;
    if (block.column_stride == 1) return assign_rows(block);
    for (std::size_t first = 0; first < columns_; first += panel_columns)
      copy_padded(block.slice_columns(first, panel_columns), values_.data() + first * depth_, panel_columns);
  }

  void multiply(View left, Destination product, Prefetcher& next) const {
    for (std::size_t row = 0; row < left.rows; row += tile_rows) {
      const View rows = left.slice(row, tile_rows);
      for (std::size_t first = 0; first < columns_; first += panel_columns) {
        const View panel{values_.data() + first * depth_, depth_, std::min(panel_columns, columns_ - first),
                         panel_columns};
        next.advance();
        multiply_tile<tile_vectors>(rows, panel, product.from(row, first));
      }
    }
  }

 private:
  /// Reads the rows whole, which the hardware prefetches.
  void assign_rows(View block) {
    for (std::size_t row = 0; row < depth_; ++row) {
      float* const target = values_.data() + row * panel_columns;
      for_each_vector(columns_, [&](auto at) HWY_ATTR {
        Whole{at.first / panel_columns * panel_columns * depth_ + at.first % panel_columns}.store(
            at.load(block.data + row * block.row_stride), target);
      });
    }
  }

  hwy::AlignedVector<float> values_ = hwy::AlignedVector<float>(block_depth * block_columns);
  std::size_t depth_ = 0;
  std::size_t columns_ = 0;
};

void multiply_matrices(View left, View right, Destination product) {
  thread_local Panels panels;
  thread_local Scratch strip;
  for (std::size_t column = 0; column < right.columns; column += block_columns) {
    Destination part = product.from(0, column);
    for (std::size_t inner = 0; inner < right.rows; inner += block_depth, part.adds = true) {
      panels.assign(block_at(right, inner, column));
      Prefetcher next(block_after(right, inner, column));
      const View block = left.slice_columns(inner, block_depth);
      if (block.column_stride == 1) {
        panels.multiply(block, part, next);
        continue;
      }
      // The columns of a transpose lie so far apart that they would evict each other from the cache.
      for (std::size_t row = 0; row < block.rows; row += strip_rows) {
        strip.assign(block.slice(row, strip_rows).transposed());
        panels.multiply(strip.view().transposed(), part.from(row, 0), next);
      }
    }
  }
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(multiply_matrices);

void multiply_matrices(View left, View right, Destination product) {
  HWY_DYNAMIC_DISPATCH(multiply_matrices)(left, right, product);
}

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
