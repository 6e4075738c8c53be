#include "fit/reshape.h"

#include <algorithm>
#include <array>

#include "model/storages.h"
#include "model/views.h"

namespace ckpt {

Tensor matrix_transposed(const Tensor& tensor) {
  Tensor result = tensor;
  const std::size_t last = tensor.shape.size() - 1;
  std::swap(result.shape[last], result.shape[last - 1]);
  std::swap(result.strides[last], result.strides[last - 1]);
  return result;
}

Tensor narrowed(Tensor tensor, std::size_t axis, std::int64_t first, std::int64_t count) {
  tensor.offset += first * tensor.strides[axis];
  tensor.shape[axis] = count;
  return tensor;
}

std::optional<Tensor> joined_along(std::span<const Tensor> parts, std::size_t axis) {
  Shape shape = parts.front().shape;
  if (axis >= shape.size()) return std::nullopt;
  std::int64_t length = 0;
  std::vector<StoragePtr> storages;
  for (const Tensor& part : parts) {
    if (part.shape.size() != shape.size() || part.element_count() == 0) return std::nullopt;
    length += shape[axis] = part.shape[axis];
    if (part.shape != shape || part.dtype != parts.front().dtype) return std::nullopt;
    storages.push_back(values_of(part));
  }
  shape[axis] = length;
  const std::uint64_t rows =
      element_count({shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(axis)});
  return make_tensor(parts.front().dtype, shape, concatenate(std::move(storages), rows));
}

Tensor overlaid(const Tensor& base, Tensor top) {
  for (std::size_t axis = 0; axis < top.shape.size(); ++axis)
    top.shape[axis] = std::min(top.shape[axis], base.shape[axis]);
  if (top.element_count() == 0) return base;
  // From the innermost dimension out, each grows to its full length.
  for (std::size_t axis = top.shape.size(); axis-- > 0;) {
    if (top.shape[axis] == base.shape[axis]) continue;
    Tensor rest = narrowed(base, axis, top.shape[axis], base.shape[axis] - top.shape[axis]);
    std::copy_n(top.shape.begin(), axis, rest.shape.begin());
    top = *joined_along(std::array{top, rest}, axis);
  }
  return top;
}

}  // namespace ckpt
