#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#else
#include <bit>
#endif

#include "gpu/block.h"
#include "gpu/kernels.h"

namespace ckpt::train::gpu {

#ifdef __CUDACC__
using Half = __half;
using BFloat16 = __nv_bfloat16;
#else
using Half = _Float16;

/// The upper half of a float, rounded to nearest and to even.
class BFloat16 {
 public:
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits_ = static_cast<std::uint16_t>(std::isnan(value) ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

 private:
  std::uint16_t bits_;
};
#endif

/// Zero from an absent array.
template <typename Number>
CKPT_DEVICE float load(const void* array, std::int64_t index) {
  return array ? static_cast<float>(static_cast<const Number*>(array)[index]) : 0;
}

/// Nothing to an absent array.
template <typename Number>
CKPT_DEVICE void store(void* array, std::int64_t index, float value) {
  if (array) static_cast<Number*>(array)[index] = static_cast<Number>(value);
}

/// Calls `visit.operator()<Number>(arguments)` with the types behind `kernel` and `dtype`.
template <typename Visit>
void dispatch(const Kernel& kernel, DType dtype, Visit visit) {
  std::visit(
      [&](const auto& arguments) {
        switch (dtype) {
          case DType::fp32: return visit.template operator()<float>(arguments);
          case DType::fp16: return visit.template operator()<Half>(arguments);
          case DType::bf16: return visit.template operator()<BFloat16>(arguments);
        }
      },
      kernel);
}

}  // namespace ckpt::train::gpu
