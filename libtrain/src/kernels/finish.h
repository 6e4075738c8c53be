#pragma once

#include <cstddef>

#include "kernels/dropout_mask.h"

namespace ckpt::train::kernels {

enum class Curve { none, relu, gelu };

/// output = residual + dropout(curve(input + bias)), for one row. Null pointers stand for absent terms.
struct FinishedRow {
  std::size_t width = 0;
  const float* input = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  /// May be `input`.
  float* output = nullptr;
  /// Receives the curve's slope at each element, if not null.
  float* slopes = nullptr;
};

void finish(const FinishedRow& row, Curve curve, DropoutMask mask);

struct FinishedRowGradients {
  std::size_t width = 0;
  const float* of_output = nullptr;
  /// For gelu, the slopes. For relu, the output without a residual, whose sign tells them.
  const float* kept = nullptr;
  /// Null if that is just `of_output`.
  float* of_input = nullptr;
  /// Is added to, if not null.
  float* of_bias = nullptr;
};

void finish_backward(const FinishedRowGradients& row, Curve curve, DropoutMask mask);

}  // namespace ckpt::train::kernels
