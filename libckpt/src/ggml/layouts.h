#pragma once
// The bytes of one block of each type. `d` is a scale and `dmin` or `m` an offset, as in ggml.

#include <array>
#include <cstddef>
#include <cstdint>

namespace ckpt::ggml {

/// The bits of a float16.
using Half = std::uint16_t;
template <std::size_t Count>
using Bytes = std::array<std::uint8_t, Count>;

// Blocks of 32 values. Values j and j + 16 share a byte of `low`, and bit j of `high` is the fifth of value
// j.

/// d * (code - 8)
struct Q40 {
  static constexpr std::size_t values = 32;
  Half d;
  Bytes<16> low;
};

/// d * code + m
struct Q41 {
  static constexpr std::size_t values = 32;
  Half d, m;
  Bytes<16> low;
};

/// d * (code - 16)
struct Q50 {
  static constexpr std::size_t values = 32;
  Half d;
  Bytes<4> high;
  Bytes<16> low;
};

/// d * code + m
struct Q51 {
  static constexpr std::size_t values = 32;
  Half d, m;
  Bytes<4> high;
  Bytes<16> low;
};

/// d * code
struct Q80 {
  static constexpr std::size_t values = 32;
  Half d;
  std::array<std::int8_t, 32> codes;
};

/// d * level[code]
struct IQ4NL {
  static constexpr std::size_t values = 32;
  Half d;
  Bytes<16> low;
};

/// 2 ^ (exponent - 127) * the code as an E2M1 float
struct MXFP4 {
  static constexpr std::size_t values = 32;
  std::uint8_t exponent;
  Bytes<16> low;
};

// Super-blocks of 256 values, in sub-blocks whose scales are small multiples of `d`.

/// 16 sub-blocks of d * scale * code - dmin * min
struct Q2K {
  static constexpr std::size_t values = 256;
  Bytes<16> scales;
  Bytes<64> low;
  Half d, dmin;
};

/// 16 sub-blocks of d * (scale - 32) * (code - 4)
struct Q3K {
  static constexpr std::size_t values = 256;
  Bytes<32> high;
  Bytes<64> low;
  Bytes<12> scales;
  Half d;
};

/// 8 sub-blocks of d * scale * code - dmin * min
struct Q4K {
  static constexpr std::size_t values = 256;
  Half d, dmin;
  Bytes<12> scales;
  Bytes<128> low;
};

/// As Q4K, with a fifth bit.
struct Q5K {
  static constexpr std::size_t values = 256;
  Half d, dmin;
  Bytes<12> scales;
  Bytes<32> high;
  Bytes<128> low;
};

/// 16 sub-blocks of d * scale * (code - 32)
struct Q6K {
  static constexpr std::size_t values = 256;
  Bytes<128> low;
  Bytes<64> high;
  std::array<std::int8_t, 16> scales;
  Half d;
};

/// 8 sub-blocks of d * (scale - 32) * level[code]
struct IQ4XS {
  static constexpr std::size_t values = 256;
  Half d;
  Bytes<2> high_scales;
  Bytes<4> low_scales;
  Bytes<128> low;
};

}  // namespace ckpt::ggml
