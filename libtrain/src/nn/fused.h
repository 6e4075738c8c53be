#pragma once

// What the operations with a backward pass of their own share.

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/custom_function.h>

#include <optional>

#include "kernels/dropout_mask.h"
#include "nn/ops.h"

namespace ckpt::train {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Contiguous and of its product_type. An undefined tensor stays so.
inline at::Tensor widened(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.to(product_type(tensor)).contiguous() : tensor;
}

/// As a contiguous [row, channel]. An undefined tensor stays so.
inline at::Tensor as_rows(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  return (tensor.dim() == 2 ? tensor : tensor.reshape({-1, tensor.size(-1)})).contiguous();
}

/// With the leading dimensions of `input` again.
inline at::Tensor shaped_like(const at::Tensor& rows, const at::Tensor& input) {
  return input.dim() == 2 ? rows : rows.unflatten(0, input.sizes().slice(0, input.dim() - 1));
}

inline std::optional<at::Tensor> if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

/// The rows of a contiguous fp32 matrix, for kernels. Those of an undefined one are null.
class FloatRows {
 public:
  explicit FloatRows(const at::Tensor& matrix)
      : data_(matrix.defined() ? matrix.data_ptr<float>() : nullptr), width_(data_ ? matrix.size(-1) : 0) {}

  float* operator[](std::int64_t row) const { return data_ + row * width_; }

 private:
  float* data_;
  std::int64_t width_;
};

/// The gradient that a parameter has already, to which a backward pass can add its own without a temporary.
/// It then returns an undefined one, for which autograd still runs the parameter's hooks.
inline at::Tensor standing_gradient(const at::Tensor& tensor) {
  return tensor.is_leaf() ? tensor.grad() : at::Tensor();
}

/// A mask with a key from LibTorch's generator, so that seeding or replaying that decides it.
kernels::DropoutMask draw_mask(double probability);

template <typename T>
struct Remembered : torch::CustomClassHolder {
  explicit Remembered(T kept) : value(std::move(kept)) {}
  T value;
};

/// Keeps one value for the backward pass. It lives as long as the graph, so large tensors do not belong in
/// it.
template <typename T>
void remember(AutogradContext* context, T value) {
  context->saved_data["value"] =
      c10::IValue::make_capsule(c10::make_intrusive<Remembered<T>>(std::move(value)));
}

template <typename T>
const T& recall(AutogradContext* context) {
  return static_cast<const Remembered<T>&>(*context->saved_data["value"].toCapsule()).value;
}

}  // namespace ckpt::train
