#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/dropout_mask.h"

namespace ckpt::train::kernels {

/// One attention head on one sequence. Its matrices have a row for each query or key.
struct Head {
  std::size_t query_count = 0;
  std::size_t key_count = 0;
  std::size_t width = 0;
  /// From one row to the next, in all the matrices.
  std::size_t stride = 0;
  /// Each query sees the keys up to its own.
  bool is_causal = false;
  DropoutMask mask;

  const float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  float* output = nullptr;
  /// The logarithm of each query's softmax denominator, from which the backward pass redoes the weights.
  float* normalizers = nullptr;
};

struct HeadGradients {
  const float* of_output = nullptr;
  float* of_queries = nullptr;
  float* of_keys = nullptr;
  float* of_values = nullptr;
};

/// Scaled dot-product attention. It holds the weights of a few queries at a time, and never all of them.
void attend(const Head& head);
void attend_backward(const Head& head, const HeadGradients& gradients);

/// The same for one query and these rows of the keys and values, without dropout or normalizers.
void attend_to_rows(const Head& head, std::span<const std::int64_t> rows);

}  // namespace ckpt::train::kernels
