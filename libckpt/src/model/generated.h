#pragma once

// Lazy tensors whose values are worked out in float32.

#include <functional>
#include <span>
#include <vector>

#include "ckpt/tensor.h"
#include "support/chunks.h"

namespace ckpt {

/// The most values that a FillFunction is asked for at a time.
inline constexpr std::size_t fill_elements = Scratch::capacity / sizeof(float);

/// Gives the row-major values from element `first` on. Any thread may call it.
using FillFunction = std::function<void(std::uint64_t first, std::span<float> values)>;

/// A float32 tensor. `inputs` are those that `fill` reads, so that their checksums can be verified.
Tensor generated(Shape shape, std::vector<Tensor> inputs, FillFunction fill);

/// Fills `out` with the row-major values from element `first` on, whatever their dtype.
void read_floats(const Tensor& tensor, std::uint64_t first, std::span<float> out);
std::vector<float> read_floats(const Tensor& tensor, std::uint64_t first, std::size_t count);

/// `function` of each value.
template <typename Function>
Tensor mapped(const Tensor& tensor, const Function& function) {
  return generated(tensor.shape, {tensor}, [=](std::uint64_t first, std::span<float> values) {
    read_floats(tensor, first, values);
    for (float& value : values) value = function(value);
  });
}

/// The values in `dtype`. Reading one that is not finite there throws an error that names the weight.
Tensor rounded(const Tensor& tensor, DType dtype, std::string name);

}  // namespace ckpt
