#include "model/views.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "support/limits.h"

namespace ckpt {

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::uint64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride = checked_multiply(stride, std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

std::uint64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  bool overflows = false;
  bool is_empty = false;
  for (const std::int64_t length : shape) {
    if (length < 0) throw Error(fmt::format("a tensor has the impossible shape {}", format_shape(shape)));
    overflows |= __builtin_mul_overflow(count, length, &count);
    is_empty |= length == 0;
  }
  if (overflows && !is_empty) refuse_overflow();
  return count;
}

std::uint64_t Tensor::element_count() const { return ckpt::element_count(shape); }

std::uint64_t Tensor::byte_count() const { return checked_multiply(element_count(), size_of(dtype)); }

bool Tensor::is_contiguous() const {
  if (conjugated || negated) return false;
  if (element_count() == 0) return true;
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

Tensor make_tensor(DType dtype, Shape shape, StoragePtr storage) {
  check_dimensions(shape.size());
  Shape strides = row_major_strides(shape);
  Tensor tensor{dtype, std::move(shape), std::move(strides), 0, std::move(storage)};
  check_view(tensor);
  return tensor;
}

Extent extent_of(const Tensor& tensor) {
  if (tensor.element_count() == 0) return {};
  std::uint64_t last = tensor.offset;
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    last = checked_add(last, checked_multiply(tensor.shape[axis] - 1, tensor.strides[axis]));
  }
  const std::size_t size = size_of(tensor.dtype);
  return {checked_multiply(tensor.offset, size), checked_multiply(checked_add(last, 1), size)};
}

void check_view(const Tensor& tensor) {
  check_dimensions(tensor.shape.size());
  const bool well_formed =
      tensor.strides.size() == tensor.shape.size() && tensor.offset >= 0 &&
      std::ranges::all_of(tensor.strides, [](std::int64_t stride) { return stride >= 0; });
  if (well_formed && (tensor.byte_count() == 0 || extent_of(tensor).end <= tensor.storage->size())) return;
  throw Error(
      fmt::format("a {} tensor of shape {}, strides {} and offset {} does not fit its storage of {} bytes; "
                  "the file is damaged",
                  name_of(tensor.dtype), format_shape(tensor.shape), format_shape(tensor.strides),
                  tensor.offset, tensor.storage->size()));
}

Tensor unexpanded(Tensor tensor) {
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.strides[axis] == 0) tensor.shape[axis] = std::min<std::int64_t>(tensor.shape[axis], 1);
  }
  return tensor;
}

Tensor stored_values(const Tensor& tensor) {
  Tensor view = unexpanded(tensor);
  if (const std::uint64_t bytes = extent_of(view).size(); view.byte_count() > bytes) {
    view.shape = {static_cast<std::int64_t>(bytes / size_of(view.dtype))};
    view.strides = {1};
  }
  return view;
}

bool is_vastly_expanded(const Tensor& tensor) {
  constexpr std::uint64_t harmless_bytes = std::uint64_t{1} << 30;
  return tensor.byte_count() > harmless_bytes && tensor.byte_count() / 16 > tensor.storage->size();
}

void check_expansion(const Tensor& tensor) {
  if (tensor.byte_count() <= max_expanded_bytes || !is_vastly_expanded(tensor)) return;
  throw Error(fmt::format(
      "a tensor of shape {} repeats {} of storage to {}, past the limit of 16 GiB for spelling such a view "
      "out; leave it out with `ckpt edit --drop`",
      format_shape(tensor.shape), format_bytes(tensor.storage->size()), format_bytes(tensor.byte_count())));
}

Tensor transposed(Tensor tensor) {
  std::ranges::reverse(tensor.shape);
  std::ranges::reverse(tensor.strides);
  return tensor;
}

Tensor permuted(const Tensor& tensor, const Shape& axes) {
  Tensor result = tensor;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    result.shape.at(axis) = tensor.shape.at(axes[axis]);
    result.strides.at(axis) = tensor.strides.at(axes[axis]);
  }
  return result;
}

Tensor rows_of(Tensor tensor, std::int64_t first, std::int64_t count) {
  tensor.offset += first * tensor.strides.at(0);
  tensor.shape[0] = count;
  return tensor;
}

}  // namespace ckpt
