#pragma once

#include <libdeflate.h>
#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace ckpt {

/// The CRC-32 of a run of bytes. Runs can be summed out of order and joined.
struct Crc32 {
  std::uint32_t value = 0;
  std::uint64_t length = 0;

  void add(std::span<const std::byte> bytes) {
    if (!bytes.empty()) value = libdeflate_crc32(value, bytes.data(), bytes.size());
    length += bytes.size();
  }

  void add(const Crc32& next) {
    value = static_cast<std::uint32_t>(crc32_combine(value, next.value, static_cast<z_off_t>(next.length)));
    length += next.length;
  }
};

}  // namespace ckpt
