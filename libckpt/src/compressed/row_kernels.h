#pragma once

#include <cstddef>
#include <cstdint>

namespace ckpt::simd {

float largest_magnitude(const float* values, std::size_t count);

/// What rounding has done to a row. The sums are not finite if a value is not.
struct RowError {
  float squared_values = 0;
  float squared_errors = 0;
  float max_error = 0;
};

/// codes = values / scale, clamped, and rounded to nearest even.
RowError round_to_fp8(const float* values, float scale, std::uint8_t* codes, std::size_t count);
RowError round_to_int8(const float* values, float scale, std::uint8_t* codes, std::size_t count);

}  // namespace ckpt::simd
