#pragma once

#include <cstdint>

/// The constants of PKWARE's APPNOTE that reading and writing share.
namespace ckpt::zip {

inline constexpr std::uint32_t local_signature = 0x04034b50;
inline constexpr std::uint32_t descriptor_signature = 0x08074b50;
inline constexpr std::uint32_t central_signature = 0x02014b50;
inline constexpr std::uint32_t end_signature = 0x06054b50;
inline constexpr std::uint32_t end64_signature = 0x06064b50;
inline constexpr std::uint32_t locator64_signature = 0x07064b50;

inline constexpr std::uint64_t local_header_size = 30;
inline constexpr std::uint64_t central_header_size = 46;
inline constexpr std::uint64_t end_record_size = 22;
inline constexpr std::uint64_t locator64_size = 20;

inline constexpr std::uint16_t zip64_field = 1;
/// In a 32-bit field: the true value is in the ZIP64 field.
inline constexpr std::uint32_t see_zip64 = 0xFFFFFFFF;

inline constexpr std::uint16_t stored = 0;
inline constexpr std::uint16_t deflated = 8;

inline constexpr std::uint16_t encrypted_flag = 1 << 0;
/// The sizes and the checksum follow the data instead of preceding it.
inline constexpr std::uint16_t descriptor_flag = 1 << 3;
inline constexpr std::uint16_t utf8_flag = 1 << 11;

}  // namespace ckpt::zip
