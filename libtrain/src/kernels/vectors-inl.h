// What the kernels share. Highway includes it again for each instruction set, hence the unusual guard.
#if defined(CKPT_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CKPT_KERNELS_VECTORS_INL_H
#undef CKPT_KERNELS_VECTORS_INL_H
#else
#define CKPT_KERNELS_VECTORS_INL_H
#endif

#include <hwy/contrib/math/fast_math-inl.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cmath>
#include <cstddef>

#include "kernels/dropout_mask.h"

HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr std::size_t lanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE float sum_of(Vector vector) { return hn::ReduceSum(Floats(), vector); }

/// A vector's worth of the elements of some arrays.
struct Whole {
  std::size_t first;

  HWY_INLINE Vector load(const float* array, float /*filler*/ = 0) const {
    return hn::LoadU(Floats(), array + first);
  }
  HWY_INLINE void store(Vector vector, float* array) const { hn::StoreU(vector, Floats(), array + first); }
};

/// Their last few elements.
struct Rest {
  std::size_t first;
  std::size_t count;

  HWY_INLINE Vector load(const float* array, float filler = 0) const {
    return hn::LoadNOr(splat(filler), Floats(), array + first, count);
  }
  HWY_INLINE void store(Vector vector, float* array) const {
    hn::StoreN(vector, Floats(), array + first, count);
  }
};

/// Calls `visit` with each Whole of `count` elements, and then with the Rest.
template <typename Visit>
HWY_INLINE HWY_FLATTEN void for_each_vector(std::size_t count, Visit visit) {
  std::size_t first = 0;
  for (; first + lanes <= count; first += lanes) visit(Whole{first});
  if (first < count) visit(Rest{first, count - first});
}

/// Zero where the result would be below 1e-30: the products that follow crawl on subnormal numbers.
HWY_INLINE Vector exp_of(Vector exponent) {
  const Vector lowest = splat(-69);
  return hn::IfThenZeroElse(hn::Lt(exponent, lowest), hn::Exp(Floats(), hn::Max(exponent, lowest)));
}

HWY_INLINE float max_of(const float* values, std::size_t count) {
  Vector highest = splat(-HUGE_VALF);
  for_each_vector(count, [&](auto at) HWY_ATTR { highest = hn::Max(highest, at.load(values, -HUGE_VALF)); });
  return hn::ReduceMax(Floats(), highest);
}

/// Replaces each value by the exponential of its excess over `shift`, and returns their sum.
HWY_INLINE float exponentiate(float* values, std::size_t count, float shift) {
  Vector sum = splat(0);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    const Vector power = exp_of(hn::Sub(at.load(values, -HUGE_VALF), splat(shift)));
    at.store(power, values);
    sum = hn::Add(sum, power);
  });
  return sum_of(sum);
}

/// Applies a DropoutMask to the vectors of one row.
class VectorDropout {
 public:
  explicit VectorDropout(DropoutMask mask)
      : key_(mask.key),
        threshold_(static_cast<std::uint32_t>(double{mask.probability} * UINT32_MAX)),
        scale_(mask.scale()) {}

  /// `first` is the index of the vector's first element.
  HWY_INLINE Vector operator()(Vector values, std::size_t first) const {
    if (threshold_ == 0) return values;
    const hn::RebindToUnsigned<Floats> words;
    const auto word = [&](std::uint64_t bits)
                          HWY_ATTR { return hn::Set(words, static_cast<std::uint32_t>(bits)); };
    // MurmurHash3's finaliser, with half of the key going in before each multiplication.
    auto hash = hn::Add(hn::Iota(words, 0), word(first + key_));
    hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<16>(hash)), word(0x85EBCA6B));
    hash = hn::Mul(hn::Xor3(hash, hn::ShiftRight<13>(hash), word(key_ >> 32)), word(0xC2B2AE35));
    const auto dropped = hn::RebindMask(Floats(), hn::Lt(hash, word(threshold_)));
    return hn::IfThenZeroElse(dropped, hn::Mul(values, splat(scale_)));
  }

 private:
  std::uint64_t key_;
  std::uint32_t threshold_;
  float scale_;
};

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
