#include "ggml/encoders.h"

#include <algorithm>
#include <cmath>

#include "ggml/grids.h"
#include "kernels/simd.h"
#include "support/bytes.h"

namespace ckpt::ggml {
namespace {

// llama.cpp's searches.
constexpr Search symmetric_search{-0.9F, 0.1F, 19};
constexpr Search q4_k_search{-1, 0.1F, 21};
constexpr Search q5_k_search{-0.5F, 0.1F, 16};
constexpr Search search_with_importance{-0.9F, 0.05F, 37};

using Codes = Bytes<batch_values>;

/// Rounds `values` to float16, and gives their bits too.
void round_to_halves(float* values, Half* halves, std::size_t count) {
  simd::narrow_to_half(values, halves, count);
  simd::widen_half(halves, values, count);
}

/// Takes `Bits` bits of each code from bit `Shift` up. The first `Width` go into the lowest bits of as many
/// bytes, the next ones above those, and so on until the bytes are full.
template <int Bits, int Width, int Shift, std::size_t Count>
void pack(const std::uint8_t* codes, Bytes<Count>& bytes) {
  constexpr std::uint64_t mask = 0x0101010101010101 * ((1 << Bits) - 1);
  for (std::size_t at = 0; at < Count; at += 8) {
    const std::uint8_t* run = codes + at / Width * (Width * 8 / Bits) + at % Width;
    std::uint64_t eight = 0;
    for (int layer = 0; layer < 8 / Bits; ++layer)
      eight |= (load<std::uint64_t>(run + layer * Width) >> Shift & mask) << (layer * Bits);
    std::memcpy(&bytes[at], &eight, sizeof eight);
  }
}

/// Bit j is the fifth bit of code j.
void pack_fifth_bits(const std::uint8_t* codes, Bytes<4>& bytes) {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    // The product gathers the lowest bit of each byte in the highest byte.
    const std::uint64_t bits = load<std::uint64_t>(codes + 8 * at) >> 4 & 0x0101010101010101;
    bytes[at] = static_cast<std::uint8_t>(bits * 0x0102040810204080 >> 56);
  }
}

/// For the types in which each block is one group.
template <typename Block>
QuantizationError encode_small_blocks(Batch batch, Levels levels, Block* blocks) {
  constexpr std::size_t most = batch_values / Block::values;
  const std::size_t count = batch.values.size() / Block::values;
  std::array<Grid, most> chosen;
  const std::span grids(chosen.data(), count);
  if (batch.importance.empty()) {
    span_grids(batch.values, levels, grids);
  } else {
    search_grids(batch.values, batch.importance, levels,
                 levels.has_offset() ? search_with_importance : symmetric_search, grids);
  }
  auto numbers = std::bit_cast<std::array<float, 2 * most>>(chosen);
  std::array<Half, 2 * most> halves;
  round_to_halves(numbers.data(), halves.data(), 2 * count);
  const auto stored = std::bit_cast<std::array<Grid, most>>(numbers);

  Codes codes;
  const QuantizationError error = round_to_grids(batch.values, levels, grids, stored, codes.data());
  for (std::size_t index = 0; index < count; ++index) {
    Block& block = blocks[index];
    const std::uint8_t* own = &codes[index * Block::values];
    block.d = halves[2 * index];
    if constexpr (requires { block.m; }) block.m = halves[2 * index + 1];
    if constexpr (requires { block.high; }) pack_fifth_bits(own, block.high);
    if constexpr (requires { block.low; }) {
      pack<4, 16, 0>(own, block.low);
    } else {
      decltype(block.codes) signed_codes;
      for (std::size_t at = 0; at < Block::values; ++at)
        signed_codes[at] = static_cast<std::int8_t>(own[at] + levels.low);
      block.codes = signed_codes;
    }
  }
  return error;
}

/// One part of the grids of a super-block, as multiples of one float16.
template <std::size_t Count>
struct Multiples {
  Half unit;
  std::array<int, Count> factors;
};

/// Rounds that part of each grid to such a multiple. The largest gets the factor `largest_factor`.
template <std::size_t Count>
Multiples<Count> round_to_multiples(Grid* grids, float Grid::* part, int largest_factor, Levels factors) {
  const auto magnitude = [part](const Grid& grid) { return std::abs(grid.*part); };
  float unit = (*std::ranges::max_element(grids, grids + Count, {}, magnitude)).*part /
               static_cast<float>(largest_factor);
  Multiples<Count> result;
  round_to_halves(&unit, &result.unit, 1);
  const float inverse = unit == 0 ? 0 : 1 / unit;
  for (std::size_t sub = 0; sub < Count; ++sub) {
    const auto nearest = static_cast<int>(std::lrint(grids[sub].*part * inverse));
    result.factors[sub] = std::clamp(nearest, factors.low, factors.high);
    grids[sub].*part = unit * static_cast<float>(result.factors[sub]);
  }
  return result;
}

/// Searches the grid of each group, lets `store_scales` round those of each block, and packs the codes.
template <std::size_t Groups, typename Block>
QuantizationError encode_super_blocks(Batch batch, Levels levels, Search search, Block* blocks,
                                      void (*store_scales)(Grid*, Block&),
                                      void (*store_codes)(const std::uint8_t*, Block&)) {
  const std::size_t count = batch.values.size() / Block::values;
  std::array<Grid, batch_values / Block::values * Groups> chosen;
  const std::span grids(chosen.data(), count * Groups);
  search_grids(batch.values, batch.importance, levels, search, grids);
  for (std::size_t index = 0; index < count; ++index) store_scales(&grids[index * Groups], blocks[index]);
  Codes codes;
  const QuantizationError error = round_to_grids(batch.values, levels, grids, grids, codes.data());
  for (std::size_t index = 0; index < count; ++index)
    store_codes(&codes[index * Block::values], blocks[index]);
  return error;
}

template <typename Block>
void store_scales_and_mins(Grid* grids, Block& block) {
  const auto [d, scales] = round_to_multiples<8>(grids, &Grid::step, 63, {0, 63});
  // The offsets are negative, and the block holds what is subtracted.
  const auto [dmin, mins] = round_to_multiples<8>(grids, &Grid::offset, -63, {-63, 0});
  block.d = d;
  block.dmin = dmin;
  for (std::size_t sub = 0; sub < 4; ++sub) {
    const int min = -mins[sub];
    const int later_min = -mins[sub + 4];
    block.scales[sub] = static_cast<std::uint8_t>(scales[sub] | scales[sub + 4] >> 4 << 6);
    block.scales[sub + 4] = static_cast<std::uint8_t>(min | later_min >> 4 << 6);
    block.scales[sub + 8] = static_cast<std::uint8_t>((scales[sub + 4] & 15) | (later_min & 15) << 4);
  }
}

void store_signed_scales(Grid* grids, Q6K& block) {
  const auto [d, scales] = round_to_multiples<16>(grids, &Grid::step, -128, {-128, 127});
  block.d = d;
  std::ranges::transform(scales, block.scales.begin(),
                         [](int scale) { return static_cast<std::int8_t>(scale); });
}

}  // namespace

QuantizationError encode_blocks(Batch batch, Q40* blocks) {
  return encode_small_blocks(batch, {-8, 7}, blocks);
}

QuantizationError encode_blocks(Batch batch, Q41* blocks) {
  return encode_small_blocks(batch, {0, 15}, blocks);
}

QuantizationError encode_blocks(Batch batch, Q50* blocks) {
  return encode_small_blocks(batch, {-16, 15}, blocks);
}

QuantizationError encode_blocks(Batch batch, Q51* blocks) {
  return encode_small_blocks(batch, {0, 31}, blocks);
}

QuantizationError encode_blocks(Batch batch, Q80* blocks) {
  // Its steps are too fine for a search to pay.
  return encode_small_blocks({batch.values}, {-127, 127}, blocks);
}

QuantizationError encode_blocks(Batch batch, Q4K* blocks) {
  return encode_super_blocks<8, Q4K>(
      batch, {0, 15}, batch.importance.empty() ? q4_k_search : search_with_importance, blocks,
      store_scales_and_mins, [](const std::uint8_t* codes, Q4K& block) { pack<4, 32, 0>(codes, block.low); });
}

QuantizationError encode_blocks(Batch batch, Q5K* blocks) {
  return encode_super_blocks<8, Q5K>(batch, {0, 31},
                                     batch.importance.empty() ? q5_k_search : search_with_importance, blocks,
                                     store_scales_and_mins, [](const std::uint8_t* codes, Q5K& block) {
                                       pack<4, 32, 0>(codes, block.low);
                                       pack<1, 32, 4>(codes, block.high);
                                     });
}

QuantizationError encode_blocks(Batch batch, Q6K* blocks) {
  return encode_super_blocks<16, Q6K>(batch, {-32, 31}, symmetric_search, blocks, store_signed_scales,
                                      [](const std::uint8_t* codes, Q6K& block) {
                                        pack<4, 64, 0>(codes, block.low);
                                        pack<2, 32, 4>(codes, block.high);
                                      });
}

}  // namespace ckpt::ggml
