#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>

#include "nn/packing.h"

namespace ckpt::train::fconv {

constexpr std::int64_t no_row = -1;

/// The rows of a matrix for `indices` of any shape, with zeros for `no_row`.
at::Tensor rows_or_zeros(const at::Tensor& matrix, const at::Tensor& indices);

/// Which inputs each output of a convolution reads. Sequences lie end to end, with zeros beyond their ends.
struct Windows {
  std::span<const Span> sequences;
  /// How many of a kernel's taps lie before the token itself.
  std::int64_t lookback = 0;
};

/// Convolves `input` [token, channel] with `kernel` [tap, channel, output], in whichever way is faster.
at::Tensor convolve(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias,
                    const Windows& windows);

/// As one product with a copy of each token's window.
at::Tensor convolve_plainly(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias,
                            const Windows& windows);

/// By the Toom-Cook (or Winograd) algorithm, which for 4 taps takes 8 products for 5 outputs, not 20.
at::Tensor convolve_in_tiles(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias,
                             const Windows& windows);

/// The outputs for `windows` [row, tap, channel].
at::Tensor apply_kernel(const at::Tensor& windows, const at::Tensor& kernel, const at::Tensor& bias);

struct ConvolutionBytes {
  /// Until the backward pass.
  std::int64_t kept = 0;
  /// On top of that, during it.
  std::int64_t passing = 0;
};

/// The memory that convolve() takes on a CPU, for this many tokens and a kernel of this shape.
ConvolutionBytes convolution_bytes(std::int64_t tokens, at::IntArrayRef kernel, std::int64_t element_bytes);

}  // namespace ckpt::train::fconv
