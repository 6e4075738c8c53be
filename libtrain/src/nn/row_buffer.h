#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "kernels/simd.h"

namespace ckpt::train {

/// One thread's access in fp32 to the rows of a contiguous matrix. Those of 16 bits pass through a buffer
/// that stays in the cache, and those of an undefined matrix are null.
class RowBuffer {
 public:
  explicit RowBuffer(const at::Tensor& matrix)
      : data_(matrix.defined() ? matrix.data_ptr() : nullptr),
        type_(data_ ? matrix.scalar_type() : at::kFloat),
        width_(data_ ? matrix.size(-1) : 0),
        buffer_(type_ == at::kFloat ? 0 : width_) {}

  const float* read(std::int64_t row) {
    if (type_ != at::kFloat)
      (type_ == at::kHalf ? simd::widen_half : simd::widen_bfloat)(narrow_row(row), buffer_.data(), width_);
    return room_for(row);
  }

  /// Where to put a row before write().
  float* room_for(std::int64_t row) {
    return type_ == at::kFloat ? static_cast<float*>(data_) + row * width_ : buffer_.data();
  }

  void write(std::int64_t row) const {
    if (type_ != at::kFloat)
      (type_ == at::kHalf ? simd::narrow_to_half : simd::narrow_to_bfloat)(buffer_.data(), narrow_row(row),
                                                                           width_);
  }

 private:
  std::uint16_t* narrow_row(std::int64_t row) const {
    return static_cast<std::uint16_t*>(data_) + row * width_;
  }

  void* data_;
  at::ScalarType type_;
  std::int64_t width_;
  std::vector<float> buffer_;
};

}  // namespace ckpt::train
