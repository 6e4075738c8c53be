// The pieces of matrix products. Highway includes it again for each instruction set, hence the unusual guard.
#if defined(CKPT_KERNELS_MATRIX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CKPT_KERNELS_MATRIX_INL_H
#undef CKPT_KERNELS_MATRIX_INL_H
#else
#define CKPT_KERNELS_MATRIX_INL_H
#endif

#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>

#include <algorithm>

#include "kernels/vectors-inl.h"
#include "kernels/view.h"

HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

/// A tile is a block of a product whose sums all stay in registers, of which AVX-512 has twice as many.
inline constexpr std::size_t tile_rows = 6;
inline constexpr std::size_t tile_vectors = lanes >= 16 ? 4 : 2;

/// In floats.
inline constexpr std::size_t cache_line = 16;

/// Four values from each of four rows become four columns.
HWY_INLINE void transpose_square(const float* source, std::size_t source_stride, float* target,
                                 std::size_t target_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (std::size_t cell = 0; cell < 16; ++cell)
    target[cell / 4 * target_stride + cell % 4] = source[cell % 4 * source_stride + cell / 4];
#else
  const hn::Full128<float> four;
  const auto row = [&](std::size_t index)
                       HWY_ATTR { return hn::LoadU(four, source + index * source_stride); };
  const auto store_pair = [&](auto even_rows, auto odd_rows, float* first) HWY_ATTR {
    hn::StoreU(hn::InterleaveLower(four, even_rows, odd_rows), four, first);
    hn::StoreU(hn::InterleaveUpper(four, even_rows, odd_rows), four, first + target_stride);
  };
  const auto a = row(0), b = row(1), c = row(2), d = row(3);
  store_pair(hn::InterleaveLower(four, a, c), hn::InterleaveLower(four, b, d), target);
  store_pair(hn::InterleaveUpper(four, a, c), hn::InterleaveUpper(four, b, d), target + 2 * target_stride);
#endif
}

/// Copies the whole squares of a matrix whose columns are contiguous.
HWY_INLINE void copy_squares(View source, float* target, std::size_t stride) {
  for (std::size_t column = 0; column + 4 <= source.columns; column += 4) {
    const float* const first = source.data + column * source.column_stride;
    for (std::size_t row = 0; row + 4 <= source.rows; row += 4) {
      // The columns are too short for the hardware to fetch ahead.
      hwy::Prefetch(first + (8 + row / 4 % 4) * source.column_stride + row / cache_line * cache_line);
      transpose_square(first + row, source.column_stride, target + row * stride + column, stride);
    }
  }
}

/// Copies `source` into rows `stride` apart, and fills up the last vector of each with zeros.
HWY_INLINE void copy_padded(View source, float* target, std::size_t stride) {
  if (source.column_stride == 1) {
    for (std::size_t row = 0; row < source.rows; ++row, target += stride) {
      const float* const values = source.data + row * source.row_stride;
      for_each_vector(source.columns,
                      [&](auto at) HWY_ATTR { Whole{at.first}.store(at.load(values), target); });
    }
    return;
  }

  if (source.columns == 0) return;
  const std::size_t squared_rows = source.row_stride == 1 ? source.rows / 4 * 4 : 0;
  const bool is_ragged = source.columns % lanes != 0 || lanes < 4;
  for (std::size_t row = is_ragged ? 0 : squared_rows; row < source.rows; ++row) {
    float* const values = target + row * stride;
    Whole{(source.columns - 1) / lanes * lanes}.store(splat(0), values);
    for (std::size_t column = row < squared_rows ? source.columns / 4 * 4 : 0; column < source.columns;
         ++column)
      values[column] = source.at(row, column);
  }
  if (squared_rows > 0) copy_squares(source, target, stride);
}

/// A matrix whose rows are padded to whole vectors. It keeps its memory from one shape to the next.
class Scratch {
 public:
  void reshape(std::size_t rows, std::size_t columns) {
    rows_ = rows;
    columns_ = columns;
    // An odd number of vectors keeps the rows out of each other's cache sets.
    stride_ = (hwy::DivCeil(columns, lanes) | 1) * lanes;
    if (values_.size() < rows * stride_) values_.resize(rows * stride_);
  }

  void clear(std::size_t rows, std::size_t columns) {
    reshape(rows, columns);
    std::fill_n(values_.data(), rows * stride_, 0);
  }

  void assign(View source) {
    reshape(source.rows, source.columns);
    copy_padded(source, values_.data(), stride_);
  }

  void copy_to(float* target, std::size_t target_stride) const {
    for (std::size_t index = 0; index < rows_; ++index, target += target_stride)
      for_each_vector(columns_, [&](auto at) HWY_ATTR { at.store(at.load(row(index)), target); });
  }

  float* row(std::size_t index) { return values_.data() + index * stride_; }
  const float* row(std::size_t index) const { return values_.data() + index * stride_; }
  View view() const { return {values_.data(), rows_, columns_, stride_}; }

 private:
  hwy::AlignedVector<float> values_;
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::size_t stride_ = 0;
};

/// How a tile multiplies two words of 32 bits. Other kinds keep several narrow elements in a word.
struct FloatDot {
  using Sum = Vector;

  /// For the tile at this place of the product.
  FloatDot from(std::size_t /*row*/, std::size_t /*column*/) const { return {}; }
  static HWY_INLINE Sum start(std::size_t /*row*/) { return splat(0); }
  static HWY_INLINE Sum add(Vector left, Vector right, Sum sum) { return hn::MulAdd(left, right, sum); }
  static HWY_INLINE Vector finish(Sum sum, std::size_t /*row*/, std::size_t /*column*/) { return sum; }
};

/// `left` has at most `Rows` rows. Those of `right` are read `Vectors` wide, even if it has fewer columns.
template <std::size_t Vectors, std::size_t Rows = tile_rows, typename Dot = FloatDot>
HWY_NOINLINE void multiply_tile(const View& left, const View& right, const Destination& product, Dot dot) {
  if constexpr (Rows > 1)
    if (left.rows < Rows) return multiply_tile<Vectors, Rows - 1>(left, right, product, dot);

  const auto place = [&](std::size_t index) HWY_ATTR {
    return product.data + index / Vectors * product.row_stride + index % Vectors * lanes;
  };
  typename Dot::Sum sums[Rows * Vectors];
#pragma GCC unroll 32
  for (std::size_t index = 0; index < Rows * Vectors; ++index) {
    hwy::Prefetch(place(index));
    sums[index] = dot.start(index / Vectors);
  }
#pragma GCC unroll 4
  for (std::size_t inner = 0; inner < left.columns; ++inner) {
#pragma GCC unroll 32
    for (std::size_t index = 0; index < Rows * Vectors; ++index) {
      const Vector factors = Whole{inner * right.row_stride + index % Vectors * lanes}.load(right.data);
      sums[index] = Dot::add(splat(left.at(index / Vectors, inner)), factors, sums[index]);
    }
  }

  const auto put = [adds = product.adds](auto at, Vector sum, float* values)
                       HWY_ATTR { at.store(adds ? hn::Add(at.load(values), sum) : sum, values); };
  const std::size_t columns = right.columns;
#pragma GCC unroll 32
  for (std::size_t index = 0; index < Rows * Vectors; ++index) {
    const std::size_t first = index % Vectors * lanes;
    const Vector sum = dot.finish(sums[index], index / Vectors, first);
    if (HWY_LIKELY(columns == Vectors * lanes)) {
      put(Whole{0}, sum, place(index));
    } else if (first < columns) {
      put(Rest{0, columns - first}, sum, place(index));
    }
  }
}

/// Sets, or adds to, the first rows of `product`. It takes as much of `right` as the other two have room for.
HWY_INLINE void multiply(View left, const Scratch& right, Scratch& product, bool adds = false) {
  const Destination whole{product.row(0), product.view().row_stride, adds};
  const std::size_t columns = hwy::RoundUpTo(product.view().columns, lanes);
  for (std::size_t first = 0; first < columns;) {
    const bool is_wide = first + tile_vectors * lanes <= columns;
    const View panel{right.row(0) + first, left.columns, (is_wide ? tile_vectors : 1) * lanes,
                     right.view().row_stride};
    const auto tile = is_wide ? multiply_tile<tile_vectors> : multiply_tile<1>;
    for (std::size_t row = 0; row < left.rows; row += tile_rows)
      tile(left.slice(row, tile_rows), panel, whole.from(row, first), {});
    first += panel.columns;
  }
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
