#pragma once

#include <cstddef>
#include <span>

#include "ckpt/value.h"
#include "support/chunks.h"

namespace ckpt {

/// How many elements are converted at a time. So many of the widest dtype just fill a Scratch.
inline constexpr std::size_t block_elements = Scratch::capacity / 16;

/// True of the dtypes whose elements are single real numbers: floats, integers and booleans.
bool can_decode(DType dtype);
/// True of fp64, fp32, fp16 and bf16.
bool can_encode(DType dtype);
/// True of the dtypes whose every value is a float.
bool fits_float(DType dtype);
double largest_finite(DType dtype);

/// The elements in `bytes` as floats or doubles: `bytes` itself if they are that already, else in `room`.
template <typename Real>
std::span<Real> decode(DType dtype, std::span<std::byte> bytes, const Scratch& room);

/// Rounds to nearest even. As in PyTorch, a double reaches a 16-bit type by way of float.
void encode(std::span<const float> values, DType dtype, std::byte* out);
void encode(std::span<const double> values, DType dtype, std::byte* out);

/// Reads blocks of tensors as numbers.
class NumberReader {
 public:
  /// At most block_elements. The result lasts until the next call.
  template <typename Real>
  std::span<Real> read(const Tensor& tensor, std::uint64_t first, std::size_t count) const {
    const auto bytes = stored_.bytes(count * size_of(tensor.dtype));
    tensor.read(first, bytes);
    return decode<Real>(tensor.dtype, bytes, decoded_);
  }

 private:
  Scratch stored_;
  Scratch decoded_;
};

/// One element as Python would see it: a bool, an exact integer or a float.
Value value_at(const Tensor& tensor, std::uint64_t index);

}  // namespace ckpt
