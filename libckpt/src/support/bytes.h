#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>

namespace ckpt {

static_assert(std::endian::native == std::endian::little, "ckpt runs on little-endian machines only");

/// Reads a little-endian number at any alignment.
template <typename Number>
Number load(const void* from) {
  Number number;
  std::memcpy(&number, from, sizeof number);
  return number;
}

template <typename Number>
void append(std::string& out, Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  out.append(bytes.data(), bytes.size());
}

template <typename Number>
Number byte_swap(Number number) {
  auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  std::ranges::reverse(bytes);
  return std::bit_cast<Number>(bytes);
}

inline std::span<std::byte> writable_bytes(std::string& text) { return as_writable_bytes(std::span(text)); }

inline bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

}  // namespace ckpt
