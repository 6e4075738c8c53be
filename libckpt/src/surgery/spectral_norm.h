#pragma once

#include "ckpt/progress.h"
#include "ckpt/tensor.h"

namespace ckpt {

/// The `u` and `v` that spectral normalization keeps for a weight: its first singular vectors.
struct SingularVectors {
  Tensor u;
  Tensor v;
};

/// By power iteration from `start`, whose dtypes they get. The weight is a matrix of its first dimension by
/// all the others.
SingularVectors first_singular_vectors(const Tensor& weight, const SingularVectors& start,
                                       Progress& progress);

}  // namespace ckpt
