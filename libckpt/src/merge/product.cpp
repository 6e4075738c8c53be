#include "merge/product.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "merge/product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class D>
HWY_INLINE void add_scaled(D d, hn::Vec<D> sum, float scale, float* out) {
  hn::StoreU(hn::MulAdd(sum, hn::Set(d, scale), hn::LoadU(d, out)), d, out);
}

template <class D>
HWY_INLINE void add_one_vector(D d, const Product& p, std::size_t row, std::size_t column) {
  auto sum = hn::Zero(d);
  for (std::size_t k = 0; k < p.rank; ++k)
    sum =
        hn::MulAdd(hn::Set(d, p.left[row * p.rank + k]), hn::LoadU(d, p.right + k * p.stride + column), sum);
  add_scaled(d, sum, p.scale, p.out + row * p.stride + column);
}

/// Four rows of two vectors: eight sums, which keep the multipliers busy.
template <class D>
HWY_INLINE void add_tile(D d, const Product& p, std::size_t row, std::size_t column) {
  const std::size_t lanes = hn::Lanes(d);
  auto a0 = hn::Zero(d), a1 = a0, b0 = a0, b1 = a0, c0 = a0, c1 = a0, d0 = a0, d1 = a0;
  const float* left = p.left + row * p.rank;
  for (std::size_t k = 0; k < p.rank; ++k) {
    const auto low = hn::LoadU(d, p.right + k * p.stride + column);
    const auto high = hn::LoadU(d, p.right + k * p.stride + column + lanes);
    auto factor = hn::Set(d, left[k]);
    a0 = hn::MulAdd(factor, low, a0), a1 = hn::MulAdd(factor, high, a1);
    factor = hn::Set(d, left[p.rank + k]);
    b0 = hn::MulAdd(factor, low, b0), b1 = hn::MulAdd(factor, high, b1);
    factor = hn::Set(d, left[2 * p.rank + k]);
    c0 = hn::MulAdd(factor, low, c0), c1 = hn::MulAdd(factor, high, c1);
    factor = hn::Set(d, left[3 * p.rank + k]);
    d0 = hn::MulAdd(factor, low, d0), d1 = hn::MulAdd(factor, high, d1);
  }
  float* out = p.out + row * p.stride + column;
  add_scaled(d, a0, p.scale, out), add_scaled(d, a1, p.scale, out + lanes);
  out += p.stride;
  add_scaled(d, b0, p.scale, out), add_scaled(d, b1, p.scale, out + lanes);
  out += p.stride;
  add_scaled(d, c0, p.scale, out), add_scaled(d, c1, p.scale, out + lanes);
  out += p.stride;
  add_scaled(d, d0, p.scale, out), add_scaled(d, d1, p.scale, out + lanes);
}

void add_product(const Product& p) {
  const hn::ScalableTag<float> d;
  const std::size_t lanes = hn::Lanes(d);
  std::size_t column = 0;
  // Columns outermost, so that a strip of `right` stays in the cache for all the rows.
  for (; column + 2 * lanes <= p.columns; column += 2 * lanes) {
    std::size_t row = 0;
    for (; row + 4 <= p.rows; row += 4) add_tile(d, p, row, column);
    for (; row < p.rows; ++row) {
      add_one_vector(d, p, row, column);
      add_one_vector(d, p, row, column + lanes);
    }
  }
  for (; column < p.columns; ++column) {
    for (std::size_t row = 0; row < p.rows; ++row) add_one_vector(hn::CappedTag<float, 1>(), p, row, column);
  }
}

}  // namespace ckpt::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::simd {

HWY_EXPORT(add_product);

void add_product(const Product& product) { HWY_DYNAMIC_DISPATCH(add_product)(product); }

}  // namespace ckpt::simd
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
