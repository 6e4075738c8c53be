#pragma once

#include <memory>

#include "gpu/kernels.h"
#include "real.h"

namespace ckpt::harness {

namespace gpu = train::gpu;
using gpu::DType;

/// The layout of a floating-point type.
struct Format {
  int exponent_bits;
  int fraction_bits;

  static Format of(DType dtype);
  /// The distance from `value` to the next number of this type.
  double spacing_at(double value) const;
};

/// Numbers that a kernel can reach, between two guards of NaN. It converts them by arithmetic of its own.
class Array {
 public:
  /// An absent array, whose address is null.
  Array() = default;
  /// Rounds the values to `dtype`.
  Array(const Doubles& values, DType dtype, bool on_gpu);

  void* data() const;
  float* floats() const { return static_cast<float*>(data()); }
  DType dtype() const { return dtype_; }

  Doubles values() const;
  Reals reals() const;
  bool has_whole_guards() const;

 private:
  std::uint32_t bits_at(std::ptrdiff_t index) const;

  std::shared_ptr<void> memory_;
  std::ptrdiff_t size_ = 0;
  DType dtype_ = DType::fp32;
};

}  // namespace ckpt::harness
