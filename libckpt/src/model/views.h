#pragma once

#include <cstdint>
#include <tuple>

#include "ckpt/tensor.h"

namespace ckpt {

Shape row_major_strides(const Shape& shape);
/// Throws on a negative length or an overflow.
std::uint64_t element_count(const Shape& shape);

/// Throws unless every element of the view lies inside its storage.
void check_view(const Tensor& tensor);

/// The bytes of its storage from the view's first element to its last, holes included.
struct Extent {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - begin; }
};
Extent extent_of(const Tensor& tensor);

/// The view with its stride-0 dimensions cut to one step.
Tensor unexpanded(Tensor tensor);

/// A view with every value that the tensor has, in no particular order, and no larger than its extent.
Tensor stored_values(const Tensor& tensor);

/// True of a view that repeats a small storage so often that reading all of its values would never end.
bool is_vastly_expanded(const Tensor& tensor);
/// Throws if such a view is also too large to be spelled out value by value.
void check_expansion(const Tensor& tensor);

/// The dimensions in reverse order: turns a column-major array into a row-major one, and back.
Tensor transposed(Tensor tensor);

/// The dimensions in another order: dimension `n` of the result is dimension `axes[n]` of the tensor.
Tensor permuted(const Tensor& tensor, const Shape& axes);

/// `count` indices of the first dimension, from `first` on.
Tensor rows_of(Tensor tensor, std::int64_t first, std::int64_t count);

/// Equal for tensors that are the very same view. It refers to `tensor`, which must outlive it.
inline auto view_key(const Tensor& tensor) {
  return std::tie(tensor.storage, tensor.offset, tensor.dtype, tensor.shape, tensor.strides,
                  tensor.conjugated, tensor.negated);
}
using ViewKey = decltype(view_key(Tensor()));

/// The size of a real or imaginary part, or of a whole element of any other dtype.
inline std::size_t component_size(DType dtype) { return size_of(dtype) / (is_complex(dtype) ? 2 : 1); }

}  // namespace ckpt
