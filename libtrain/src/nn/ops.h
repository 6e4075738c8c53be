#pragma once

// Operations that have kernels. Each has a twin in `plain`, made of LibTorch's operations, and `backend_on`
// says which runs.

#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/batch.h"
#include "kernels/activation.h"
#include "kernels/packed.h"

namespace ckpt::train {

/// Dropout and layerdrop act in training only.
enum class Mode { training, evaluation };

/// A probability of dropout, as it applies in `mode`.
inline double in_mode(double dropout, Mode mode) { return mode == Mode::training ? dropout : 0; }

/// Copies a tensor of the host to `device`, without waiting for the work that is queued there.
at::Tensor upload(const at::Tensor& tensor, at::Device device);
at::Tensor to_tensor(std::span<const std::int64_t> numbers, at::Device device);
at::Tensor to_tensor(const TokenMatrix& matrix, at::Device device);

/// The type in which to compute with this tensor, but for a projection's product. The CPU's kernels take
/// fp32.
at::ScalarType product_type(const at::Tensor& tensor);

/// The values of --activation-fn.
std::vector<std::string> activation_names();
Activation activation_named(const std::string& name);

/// Of a layer norm over the last dimension.
struct NormWeights {
  at::Tensor gain;
  at::Tensor shift;
};

/// What follows a projection, in this order.
struct Epilogue {
  Activation activation = Activation::linear;
  double dropout = 0;
  /// Is added, if defined.
  at::Tensor residual;
  std::optional<NormWeights> norm;
};

/// `bias` may be undefined.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                  const Epilogue& epilogue = {});
/// For fp32 on a CPU. It gives no gradient.
at::Tensor packed_linear(const at::Tensor& input, const kernels::PackedWeight& weight, const at::Tensor& bias,
                         const Epilogue& epilogue = {});
at::Tensor layer_norm(const at::Tensor& input, const NormWeights& norm);
at::Tensor dropout(const at::Tensor& input, double probability, Mode mode);
/// The rows of `table` for `indices`. Row `fixed_row` gets no gradient; -1 for none.
at::Tensor embed(const at::Tensor& table, const at::Tensor& indices, std::int64_t fixed_row);

namespace plain {
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                  const Epilogue& epilogue);
}  // namespace plain

}  // namespace ckpt::train
