#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include <functional>
#include <vector>

namespace ckpt::train {

using Tensors = std::vector<at::Tensor>;
using Operation = std::function<at::Tensor(const Tensors&)>;

inline double relative_error(const at::Tensor& found, const at::Tensor& expected) {
  return ((found.to(at::kFloat) - expected).norm() / expected.norm()).item<double>();
}

/// The output of `operation`, and then the gradient of each input. With `standing`, each input has a gradient
/// of ones already, as a parameter does after an earlier batch.
inline Tensors differentiate(const Operation& operation, Tensors inputs, bool standing = false) {
  for (at::Tensor& input : inputs) {
    input = input.detach().clone().requires_grad_();
    if (standing) input.mutable_grad() = input.new_ones(input.sizes());
  }
  Tensors results{operation(inputs)};
  (results[0].square() + results[0]).sum().backward();
  for (const at::Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

inline void expect_close(const Tensors& found, const Tensors& expected, double tolerance) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t index = 0; index < found.size(); ++index)
    EXPECT_LT(relative_error(found[index], expected[index]), tolerance) << "tensor " << index;
}

/// Forward and backward, with and without standing gradients.
inline void expect_twins(const Operation& fused, const Operation& plain, const Tensors& inputs) {
  for (const bool standing : {false, true})
    expect_close(differentiate(fused, inputs, standing), differentiate(plain, inputs, standing), 1e-5);
}

}  // namespace ckpt::train
