#pragma once

// What each CUDA kernel takes. A `void` array holds the launch's DType, and null stands for an absent term.
// Matrices are contiguous. All arithmetic is in fp32, and no sum depends on the order in which blocks run.

#include <cstdint>
#include <variant>

#include "kernels/activation.h"
#include "kernels/dropout_mask.h"
#include "kernels/steps.h"

namespace ckpt::train::gpu {

enum class DType { fp32, fp16, bf16 };

/// A backward kernel sums a parameter's gradient over each band of so many rows, and AddBands does the rest.
inline constexpr std::int64_t band_rows = 8;

constexpr std::int64_t count_bands(std::int64_t rows) { return (rows + band_rows - 1) / band_rows; }

/// output = residual + dropout(activation(input + bias)). It drops what the CPU's kernel drops.
struct BiasActivation {
  std::int64_t rows = 0;
  std::int64_t width = 0;
  Activation activation = Activation::linear;
  kernels::DropoutMask mask;
  const void* input = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  /// May be `input`.
  void* output = nullptr;
};

struct BiasActivationBackward {
  /// Its residual and output are not read, nor its input if the activation is linear.
  BiasActivation forward;
  const void* of_output = nullptr;
  void* of_input = nullptr;
  /// The bias's gradient, as [band, column].
  float* bands = nullptr;
};

/// sum = residual + dropout(input + bias), and output = gain * normalized(sum) + shift.
struct ResidualNorm {
  std::int64_t rows = 0;
  std::int64_t width = 0;
  kernels::DropoutMask mask;
  const void* input = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  const void* gain = nullptr;
  const void* shift = nullptr;
  /// May be `input`. If it is null, `input` is normalized as it is.
  void* sum = nullptr;
  void* output = nullptr;
  /// Each row's mean, and the inverse of its standard deviation.
  float* statistics = nullptr;
};

struct ResidualNormBackward {
  /// Only its sum, or else its input, and its gain and statistics are read.
  ResidualNorm forward;
  const void* of_output = nullptr;
  /// Which is also the residual's gradient.
  void* of_sum = nullptr;
  void* of_input = nullptr;
  /// The gradients of gain, shift and bias, as [3, band, column].
  float* bands = nullptr;
};

/// Sums `bands` [part, band, column] over the bands, and adds each part to its gradient.
struct AddBands {
  std::int64_t band_count = 0;
  std::int64_t width = 0;
  std::int64_t parts = 1;
  const float* bands = nullptr;
  void* gradients[3] = {};
};

/// The cross entropy against `floor` for every symbol, and `peak` on top for the target.
struct SmoothedLoss {
  std::int64_t rows = 0;
  std::int64_t symbols = 0;
  float floor = 0;
  float peak = 1;
  /// Are replaced by their gradient, which meets `scale` before it is rounded.
  void* logits = nullptr;
  /// One beyond the vocabulary makes its loss NaN.
  const std::int64_t* targets = nullptr;
  const float* scale = nullptr;
  /// Each row's loss, and its loss without smoothing.
  float* losses = nullptr;
};

/// Unscales and clips the gradient, steps Adam, and rounds the new weights.
struct AdamUpdate {
  std::int64_t count = 0;
  kernels::AdamStep step;
  /// Undoes the loss scale, averages and clips.
  float gradient_factor = 1;
  /// The share of each weight that decays away.
  float decay = 0;
  const void* gradient = nullptr;
  void* weights = nullptr;
  float* master_weights = nullptr;
  float* mean = nullptr;
  float* square = nullptr;
};

using Kernel = std::variant<BiasActivation, BiasActivationBackward, ResidualNorm, ResidualNormBackward,
                            AddBands, SmoothedLoss, AdamUpdate>;

/// Queues it on the default stream of the current GPU. Throws if that fails, or if this build has no CUDA.
void launch(const Kernel& kernel, DType dtype);

/// Runs the same source on arrays in host memory, one thread of one block after another.
void emulate(const Kernel& kernel, DType dtype);

}  // namespace ckpt::train::gpu
