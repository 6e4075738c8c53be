#pragma once

#include <cstddef>

#include "kernels/dropout_mask.h"

namespace ckpt::train::kernels {

enum class FusedActivation { none, relu, gelu };

/// output = residual + dropout(activation(input + bias)), for one row. Null pointers stand for absent terms.
struct EpilogueRow {
  std::size_t width = 0;
  const float* input = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  /// May be `input`.
  float* output = nullptr;
  /// Receives the activation's slope at each element, if not null.
  float* slopes = nullptr;
};

void apply_epilogue(const EpilogueRow& row, FusedActivation activation, DropoutMask mask);

struct EpilogueGradients {
  std::size_t width = 0;
  const float* of_output = nullptr;
  /// For gelu, the slopes. For relu, the output without a residual, whose sign tells them.
  const float* kept = nullptr;
  /// Null if that is just `of_output`.
  float* of_input = nullptr;
  /// Is added to, if not null.
  float* of_bias = nullptr;
};

void apply_epilogue_backward(const EpilogueGradients& row, FusedActivation activation, DropoutMask mask);

}  // namespace ckpt::train::kernels
