#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "ckpt/error.h"

namespace ckpt {

inline constexpr std::uint64_t max_pickle_values = 20'000'000;
inline constexpr std::size_t max_tensor_names = 2'000'000;
inline constexpr std::size_t max_nesting = 1'000;
inline constexpr std::size_t max_dimensions = 64;
inline constexpr std::uint64_t max_json_bytes = 100'000'000;
/// All paths together. Without it, two million names under one long key would fill the memory.
inline constexpr std::uint64_t max_path_bytes = 500'000'000;

/// What references may repeat of a pickle's strings, beyond twice the pickle's own size.
inline constexpr std::uint64_t max_repeated_bytes = 500'000'000;
/// A compressed pickle is held in memory once read, so past this size it may expand only so many times.
inline constexpr std::uint64_t max_inflated_pickle_bytes = 200'000'000;
inline constexpr std::uint64_t max_pickle_inflation = 32;
/// The largest view that is spelled out although it repeats its storage.
inline constexpr std::uint64_t max_expanded_bytes = std::uint64_t{16} << 30;

inline void check_nesting(std::size_t depth) {
  if (depth > max_nesting) throw Error("values are nested deeper than the limit of 1,000");
}

inline void check_dimensions(std::uint64_t rank) {
  if (rank > max_dimensions) throw Error("a tensor has more dimensions than the limit of 64");
}

inline void check_tensor_names(std::uint64_t count) {
  if (count > max_tensor_names) throw Error("it has more tensor names than the limit of 2 million");
}

// Sizes stay within int64, so that they convert to strides, file offsets and signed differences.
inline constexpr std::uint64_t max_size = std::numeric_limits<std::int64_t>::max();

[[noreturn]] inline void refuse_overflow() {
  throw Error("a declared size overflows 64 bits; the file is damaged");
}

inline std::uint64_t checked_add(std::uint64_t a, std::uint64_t b) {
  if (a > max_size || b > max_size - a) refuse_overflow();
  return a + b;
}

inline std::uint64_t checked_multiply(std::uint64_t a, std::uint64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) refuse_overflow();
  return product;
}

/// `after - before`.
inline std::int64_t growth(std::uint64_t before, std::uint64_t after) {
  return static_cast<std::int64_t>(after - before);
}

}  // namespace ckpt
