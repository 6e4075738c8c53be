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
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits_ = static_cast<std::uint16_t>(std::isnan(value) ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

 private:
  std::uint16_t bits_ = 0;
};
#endif

/// One row of a matrix. A row of an absent matrix reads as zeros, and takes no writes.
template <typename Number>
class Row {
 public:
  CKPT_DEVICE explicit Row(const void* matrix, std::int64_t row = 0, std::int64_t width = 0)
      : numbers_(matrix ? static_cast<Number*>(const_cast<void*>(matrix)) + row * width : nullptr) {}

  /// The lanes beyond `columns` are zero.
  CKPT_DEVICE Pack load(Columns columns) const {
    Pack pack;
    if (!numbers_) return pack;
    if (is_aligned(columns)) {
      const Aligned whole = *reinterpret_cast<const Aligned*>(numbers_ + columns.first);
      columns.for_each_lane([&](int lane) { pack[lane] = static_cast<float>(whole.lanes[lane]); });
    } else {
      columns.for_each_lane(
          [&](int lane) { pack[lane] = static_cast<float>(numbers_[columns.first + lane]); });
    }
    return pack;
  }

  CKPT_DEVICE void store(Columns columns, const Pack& pack) const {
    if (!numbers_) return;
    if (is_aligned(columns)) {
      Aligned whole{};
      columns.for_each_lane([&](int lane) { whole.lanes[lane] = static_cast<Number>(pack[lane]); });
      *reinterpret_cast<Aligned*>(numbers_ + columns.first) = whole;
    } else {
      columns.for_each_lane(
          [&](int lane) { numbers_[columns.first + lane] = static_cast<Number>(pack[lane]); });
    }
  }

 private:
  /// A GPU moves 16 bytes in one instruction only if it knows that they are aligned.
  struct alignas(16) Aligned {
    Number lanes[pack_lanes];
  };

  CKPT_DEVICE bool is_aligned(Columns columns) const {
    return columns.count == pack_lanes && reinterpret_cast<std::uintptr_t>(numbers_) % alignof(Aligned) == 0;
  }

  Number* numbers_;
};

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
