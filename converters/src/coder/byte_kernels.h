#pragma once

// The loops that prepare bytes for the rANS coder, compiled for each instruction set.

#include "coder/rans_kernels.h"

namespace ckpt::coder {

Counts count_bytes(std::span<const std::byte> bytes);

/// Plane `k` gets byte `k` of each element, which is first rotated left by one bit if `rotates`.
void split_planes(const std::byte* values, std::size_t count, std::size_t width, bool rotates,
                  std::byte* planes);
void join_planes(const std::byte* const* planes, std::size_t count, std::size_t width, bool rotates,
                 std::byte* values);

/// Makes each NaN +0.
void clear_nans(float* values, std::size_t count);

}  // namespace ckpt::coder
