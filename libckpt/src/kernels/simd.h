#pragma once

#include <cstddef>
#include <cstdint>

/// The inner loops, compiled for each instruction set and chosen at run time.
namespace ckpt::simd {

void widen_half(const std::uint16_t* from, float* to, std::size_t count);
void widen_bfloat(const std::uint16_t* from, float* to, std::size_t count);
/// These round to nearest even. A NaN stays a NaN.
void narrow_to_half(const float* from, std::uint16_t* to, std::size_t count);
void narrow_to_bfloat(const float* from, std::uint16_t* to, std::size_t count);

/// `sums += values`.
void accumulate(const float* values, double* sums, std::size_t count);
/// `out = sums / divisor`, rounded to float.
void divide(const double* sums, double divisor, float* out, std::size_t count);

/// What narrowing would do to the finite values.
struct Rounding {
  double max_error = 0;  ///< among those that stay finite
  std::uint64_t overflows = 0;
  std::uint64_t underflows = 0;  ///< not zero, but rounded to zero
};
/// `count` must be below 2^31.
Rounding survey_half(const float* values, std::size_t count);
Rounding survey_bfloat(const float* values, std::size_t count);

// The sums below are taken in double, and are not finite if any value is not.

struct Moments {
  double min;
  double max;
  double mean;
  double squared_deviations;
  double zeros;
};
/// `count` must not be 0.
Moments moments(const float* values, std::size_t count);

struct Products {
  double max_difference = 0;
  double difference_squares = 0;
  double a_squares = 0;
  double b_squares = 0;
  double dot = 0;
};
Products products(const float* a, const float* b, std::size_t count);

}  // namespace ckpt::simd
