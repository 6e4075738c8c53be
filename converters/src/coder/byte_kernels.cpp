#include "coder/byte_kernels.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "coder/byte_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::coder::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using U8 = hn::ScalableTag<std::uint8_t>;
using Octets = hn::Vec<U8>;

/// Returns how many elements it has done, which leaves fewer than a vector's.
std::size_t split_vectors(const std::uint8_t* values, std::size_t count, std::size_t width, bool rotates,
                          std::uint8_t* planes) {
  const U8 d;
  std::size_t at = 0;
  const auto put = [&](std::size_t plane, Octets own, Octets below) HWY_ATTR {
    hn::StoreU(rotates ? hn::Or(hn::Add(own, own), hn::ShiftRight<7>(below)) : own, d,
               planes + plane * count + at);
  };
  Octets a, b, c, e;
  for (; width == 2 && at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::LoadInterleaved2(d, values + 2 * at, a, b);
    put(0, a, b);
    put(1, b, a);
  }
  for (; width == 4 && at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::LoadInterleaved4(d, values + 4 * at, a, b, c, e);
    put(0, a, e);
    put(1, b, a);
    put(2, c, b);
    put(3, e, c);
  }
  return at;
}

std::size_t join_vectors(const std::uint8_t* const* planes, std::size_t count, std::size_t width,
                         bool rotates, std::uint8_t* values) {
  const U8 d;
  std::size_t at = 0;
  const auto get = [&](std::size_t plane, std::size_t above) HWY_ATTR {
    const Octets own = hn::LoadU(d, planes[plane] + at);
    return rotates ? hn::Or(hn::ShiftRight<1>(own), hn::ShiftLeft<7>(hn::LoadU(d, planes[above] + at))) : own;
  };
  for (; width == 2 && at + hn::Lanes(d) <= count; at += hn::Lanes(d))
    hn::StoreInterleaved2(get(0, 1), get(1, 0), d, values + 2 * at);
  for (; width == 4 && at + hn::Lanes(d) <= count; at += hn::Lanes(d))
    hn::StoreInterleaved4(get(0, 1), get(1, 2), get(2, 3), get(3, 0), d, values + 4 * at);
  return at;
}

void clear_nans(float* values, std::size_t count) {
  std::size_t at = 0;
  const auto clear = [&](auto d) HWY_ATTR {
    for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
      const auto value = hn::LoadU(d, values + at);
      hn::StoreU(hn::IfThenZeroElse(hn::IsNaN(value), value), d, values + at);
    }
  };
  clear(hn::ScalableTag<float>());
  clear(hn::CappedTag<float, 1>());
}

}  // namespace ckpt::coder::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::coder {

HWY_EXPORT(split_vectors);
HWY_EXPORT(join_vectors);
HWY_EXPORT(clear_nans);

Counts count_bytes(std::span<const std::byte> bytes) {
  // Equal neighbours would wait for each other's increment in one table.
  std::array<Counts, 8> parts{};
  std::size_t at = 0;
  for (; at + parts.size() <= bytes.size(); at += parts.size()) {
#pragma GCC unroll 8
    for (std::size_t part = 0; part < 8; ++part)
      ++parts[part][std::to_integer<std::size_t>(bytes[at + part])];
  }
  Counts counts{};
  for (const std::byte byte : bytes.subspan(at)) ++counts[std::to_integer<std::size_t>(byte)];
  for (const Counts& part : parts) {
    for (std::size_t symbol = 0; symbol < symbol_count; ++symbol) counts[symbol] += part[symbol];
  }
  return counts;
}

void split_planes(const std::byte* values, std::size_t count, std::size_t width, bool rotates,
                  std::byte* planes) {
  const std::size_t done =
      HWY_DYNAMIC_DISPATCH(split_vectors)(reinterpret_cast<const std::uint8_t*>(values), count, width,
                                          rotates, reinterpret_cast<std::uint8_t*>(planes));
  for (std::size_t plane = 0; plane < width; ++plane) {
    const std::size_t below = (plane + width - 1) % width;
    for (std::size_t at = done; at < count; ++at) {
      const std::byte own = values[at * width + plane];
      planes[plane * count + at] = rotates ? own << 1 | values[at * width + below] >> 7 : own;
    }
  }
}

void join_planes(const std::byte* const* planes, std::size_t count, std::size_t width, bool rotates,
                 std::byte* values) {
  const std::size_t done =
      HWY_DYNAMIC_DISPATCH(join_vectors)(reinterpret_cast<const std::uint8_t* const*>(planes), count, width,
                                         rotates, reinterpret_cast<std::uint8_t*>(values));
  for (std::size_t plane = 0; plane < width; ++plane) {
    const std::byte* own = planes[plane];
    const std::byte* above = planes[(plane + 1) % width];
    for (std::size_t at = done; at < count; ++at)
      values[at * width + plane] = rotates ? own[at] >> 1 | above[at] << 7 : own[at];
  }
}

void clear_nans(float* values, std::size_t count) { HWY_DYNAMIC_DISPATCH(clear_nans)(values, count); }

}  // namespace ckpt::coder
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
