// Large products, a block at a time. Highway includes it again for each instruction set, hence the unusual
// guard.
#if defined(CKPT_KERNELS_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CKPT_KERNELS_PANELS_INL_H
#undef CKPT_KERNELS_PANELS_INL_H
#else
#define CKPT_KERNELS_PANELS_INL_H
#endif

#include "kernels/matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

// A block of the right matrix stays in the second cache while each tile's rows of the left, in the first,
// pass over all of it. Its depth counts words of 32 bits.
inline constexpr std::size_t block_depth = 256;
inline constexpr std::size_t block_columns = 256;
inline constexpr std::size_t panel_columns = tile_vectors * lanes;
inline constexpr std::size_t strip_rows = 16 * tile_rows;

/// Copies a right matrix into panels that are a tile wide and lie end to end.
HWY_INLINE void pack_panels(View right, float* panels) {
  if (right.column_stride != 1) {
    for (std::size_t first = 0; first < right.columns; first += panel_columns)
      copy_padded(right.slice_columns(first, panel_columns), panels + first * right.rows, panel_columns);
    return;
  }
  // It reads the rows whole, which the hardware prefetches.
  for (std::size_t row = 0; row < right.rows; ++row) {
    for_each_vector(right.columns, [&](auto at) HWY_ATTR {
      Whole{at.first / panel_columns * panel_columns * right.rows + at.first % panel_columns}.store(
          at.load(right.data + row * right.row_stride), panels + row * panel_columns);
    });
  }
}

/// Asks for a transposed block one column at a time, so that it arrives while the one before is multiplied.
/// The hardware does this for the others.
class Prefetcher {
 public:
  explicit Prefetcher(View block = {}) : block_(block), column_(block.row_stride == 1 ? 0 : block.columns) {}

  void advance() {
    if (column_ == block_.columns) return;
    const float* const values = block_.data + column_++ * block_.column_stride;
    for (std::size_t row = 0; row < block_.rows; row += cache_line) hwy::Prefetch(values + row);
  }

 private:
  View block_;
  std::size_t column_;
};

/// A block of what pack_panels wrote.
struct Panels {
  const float* data;
  std::size_t columns;
  /// That of the whole panels, of which the block may take a part.
  std::size_t depth;

  template <typename Dot>
  void multiply(View left, Destination product, Prefetcher& next, Dot dot) const {
    for (std::size_t row = 0; row < left.rows; row += tile_rows) {
      const View rows = left.slice(row, tile_rows);
      for (std::size_t first = 0; first < columns; first += panel_columns) {
        const View panel{data + first * depth, left.columns, std::min(panel_columns, columns - first),
                         panel_columns};
        next.advance();
        multiply_tile<tile_vectors>(rows, panel, product.from(row, first), dot.from(row, first));
      }
    }
  }
};

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
