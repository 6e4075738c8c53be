#pragma once

// The rANS coder's inner loops, compiled for each instruction set. docs/pack-format.md defines what they
// compute.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ckpt::coder {

/// Element `n` goes through rANS state `n % lanes`, so that a vector of any width takes several at once.
inline constexpr std::size_t lanes = 64;
inline constexpr std::uint32_t lowest_state = 1 << 16;
/// The frequencies of one table sum to `1 << precision`.
inline constexpr int precision = 12;
inline constexpr std::uint32_t slot_count = 1 << precision;
inline constexpr std::size_t symbol_count = 256;
inline constexpr std::size_t most_contexts = 16;

using Counts = std::array<std::uint32_t, symbol_count>;

/// The encoder pushes 16-bit words and then its states, and the decoder pops them.
struct Stack {
  std::byte* words;
  std::size_t size;
  std::size_t capacity;
};

/// An element's context is `clamp((magnitude of its reference >> shift) - lowest, 0, count - 1)`.
struct Contexts {
  int shift = 0;
  int lowest = 0;
  int count = 1;
};

/// `count` elements of `width` bytes, which is 1, 2 or 4.
struct Referenced {
  const std::byte* reference;
  std::size_t count;
  std::size_t width;
  Contexts contexts;
};

/// For each symbol, `frequency | start << 16`.
void fill_codes(const Counts& frequencies, std::uint32_t* codes);
/// For each slot, `symbol | (frequency - 1) << 8 | (slot - start) << 20`.
void fill_slots(const Counts& frequencies, std::uint32_t* slots);

/// Adds to one Counts for each context.
void count_differences(const std::byte* values, const Referenced& job, Counts* counts);

// The encoders return false if the stack is too small.
bool encode_bytes(std::span<const std::byte> bytes, const std::uint32_t* codes, Stack& stack);
bool encode_differences(const std::byte* values, const Referenced& job, const std::uint32_t* codes,
                        Stack& stack);

// The decoders take a stack of an even size, with at least its states, and return false if it is not sound.
bool decode_bytes(std::span<const std::byte> stack, const std::uint32_t* slots, std::span<std::byte> out);
bool decode_differences(std::span<const std::byte> stack, const Referenced& job, const std::uint32_t* slots,
                        std::byte* out);

}  // namespace ckpt::coder
