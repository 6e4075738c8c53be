#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <utility>

namespace ckpt::train {

/// A hash of a few numbers, by SplitMix64's finaliser. Stored positions rest on it, so it must never change.
constexpr std::uint64_t mixed(std::uint64_t key, std::initializer_list<std::int64_t> numbers) {
  for (const std::int64_t number : numbers) {
    key = (key ^ static_cast<std::uint64_t>(number)) + 0x9e3779b97f4a7c15;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    key ^= key >> 31;
  }
  return key;
}

/// The item at `index` in the random order of 0 to `size` - 1 that `key` stands for, which is stored nowhere:
/// a Feistel network permutes a power of four, and is applied again while it lands outside.
constexpr std::int64_t permuted(std::int64_t index, std::int64_t size, std::uint64_t key) {
  constexpr int rounds = 6;
  const auto half_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size)) + 1) / 2;
  const std::int64_t mask = (std::int64_t{1} << half_bits) - 1;
  do {
    std::int64_t high = index >> half_bits;
    std::int64_t low = index & mask;
    for (int round = 0; round < rounds; ++round)
      high = std::exchange(low, high ^ (static_cast<std::int64_t>(mixed(key, {round, low})) & mask));
    index = high << half_bits | low;
  } while (index >= size);
  return index;
}

}  // namespace ckpt::train
