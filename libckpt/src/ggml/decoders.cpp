#include "ggml/decoders.h"

#include <cmath>
#include <utility>

#include "kernels/simd.h"

namespace ckpt::ggml {
namespace {

constexpr std::array<std::int8_t, 16> nonlinear_levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                       1,    13,   25,  38,  53,  69,  89,  113};
constexpr std::array<std::int8_t, 16> doubled_e2m1{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

float widened(Half half) {
  float value = 0;
  simd::widen_half(&half, &value, 1);
  return value;
}

/// Field `index` of a run of bytes that holds its first `Width` fields in the lowest bits of as many bytes,
/// the next ones above those, and so on until the bytes are full.
template <int Bits, int Width, std::size_t Count>
int field(const Bytes<Count>& bytes, int index) {
  constexpr int fields = Width * 8 / Bits;
  return bytes[index / fields * Width + index % Width] >> (index % fields / Width * Bits) & ((1 << Bits) - 1);
}

template <typename Block>
int five_bits(const Block& block, int index) {
  return field<4, 16>(block.low, index) | field<1, 1>(block.high, index) << 4;
}

/// Fills `out` with `value(first)` and the `Count - 1` that follow.
template <int Count, typename Formula>
void fill(float* out, int first, Formula value) {
  for (int index = first; index < first + Count; ++index) out[index] = value(index);
}

float times(float scale, int code) { return scale * static_cast<float>(code); }

/// Twelve bytes hold eight of each, in six bits.
std::pair<int, int> scale_and_min(const Bytes<12>& packed, int sub) {
  if (sub < 4) return {packed[sub] & 63, packed[sub + 4] & 63};
  return {(packed[sub + 4] & 15) | packed[sub - 4] >> 6 << 4, packed[sub + 4] >> 4 | packed[sub] >> 6 << 4};
}

template <typename Block, typename Code>
void decode_with_mins(const Block& block, float* out, Code code) {
  const float d = widened(block.d);
  const float dmin = widened(block.dmin);
  for (int sub = 0; sub < 8; ++sub) {
    const auto [scale, min] = scale_and_min(block.scales, sub);
    fill<32>(out, 32 * sub, [&code, step = times(d, scale), offset = times(dmin, min)](int at) {
      return times(step, code(at)) - offset;
    });
  }
}

}  // namespace

void decode_block(const Q40& block, float* out) {
  fill<32>(out, 0, [&, d = widened(block.d)](int at) { return times(d, field<4, 16>(block.low, at) - 8); });
}

void decode_block(const Q41& block, float* out) {
  fill<32>(out, 0, [&, d = widened(block.d), m = widened(block.m)](int at) {
    return times(d, field<4, 16>(block.low, at)) + m;
  });
}

void decode_block(const Q50& block, float* out) {
  fill<32>(out, 0, [&, d = widened(block.d)](int at) { return times(d, five_bits(block, at) - 16); });
}

void decode_block(const Q51& block, float* out) {
  fill<32>(out, 0, [&, d = widened(block.d), m = widened(block.m)](int at) {
    return times(d, five_bits(block, at)) + m;
  });
}

void decode_block(const Q80& block, float* out) {
  fill<32>(out, 0, [&, d = widened(block.d)](int at) { return times(d, block.codes[at]); });
}

void decode_block(const IQ4NL& block, float* out) {
  fill<32>(out, 0, [&, d = widened(block.d)](int at) {
    return times(d, nonlinear_levels[field<4, 16>(block.low, at)]);
  });
}

void decode_block(const MXFP4& block, float* out) {
  fill<32>(out, 0, [&, half_scale = std::ldexp(1.0F, block.exponent - 128)](int at) {
    return times(half_scale, doubled_e2m1[field<4, 16>(block.low, at)]);
  });
}

void decode_block(const Q2K& block, float* out) {
  const float d = widened(block.d);
  const float dmin = widened(block.dmin);
  for (int sub = 0; sub < 16; ++sub) {
    const float step = times(d, block.scales[sub] & 15);
    const float offset = times(dmin, block.scales[sub] >> 4);
    fill<16>(out, 16 * sub, [&](int at) { return times(step, field<2, 32>(block.low, at)) - offset; });
  }
}

void decode_block(const Q3K& block, float* out) {
  const float d = widened(block.d);
  for (int sub = 0; sub < 16; ++sub) {
    // The high pairs of bits follow the eight bytes of nibbles.
    const int scale = field<4, 8>(block.scales, sub) | field<2, 4>(block.scales, 32 + sub) << 4;
    fill<16>(out, 16 * sub, [&, step = times(d, scale - 32)](int at) {
      return times(step, (field<2, 32>(block.low, at) | field<1, 32>(block.high, at) << 2) - 4);
    });
  }
}

void decode_block(const Q4K& block, float* out) {
  decode_with_mins(block, out, [&](int at) { return field<4, 32>(block.low, at); });
}

void decode_block(const Q5K& block, float* out) {
  decode_with_mins(block, out,
                   [&](int at) { return field<4, 32>(block.low, at) | field<1, 32>(block.high, at) << 4; });
}

void decode_block(const Q6K& block, float* out) {
  const float d = widened(block.d);
  for (int sub = 0; sub < 16; ++sub) {
    fill<16>(out, 16 * sub, [&, step = times(d, block.scales[sub])](int at) {
      return times(step, (field<4, 64>(block.low, at) | field<2, 32>(block.high, at) << 4) - 32);
    });
  }
}

void decode_block(const IQ4XS& block, float* out) {
  const float d = widened(block.d);
  for (int sub = 0; sub < 8; ++sub) {
    const int scale = field<4, 1>(block.low_scales, sub) | field<2, 1>(block.high_scales, sub) << 4;
    fill<32>(out, 32 * sub, [&, step = times(d, scale - 32)](int at) {
      return times(step, nonlinear_levels[field<4, 16>(block.low, at)]);
    });
  }
}

}  // namespace ckpt::ggml
