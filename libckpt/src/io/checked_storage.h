#pragma once

#include <cstdint>
#include <string>

#include "io/input_file.h"

namespace ckpt {

/// `bytes` with the CRC-32 that `file` declares for its entry `name`. With `enforce`, reads add up to a
/// check: the one that completes the storage throws ChecksumMismatch if it is damaged, at no extra reading.
StoragePtr with_checksum(StoragePtr bytes, std::uint32_t checksum, bool enforce, InputFilePtr file,
                         std::string name);
inline constexpr std::uint64_t largest_small_entry = 0xFFFF;

/// The same for a small entry of the zip archive `file`, in a fraction of the memory.
StoragePtr small_with_checksum(InputFilePtr file, std::uint64_t offset, std::uint64_t size,
                               std::uint32_t checksum, bool enforce);

}  // namespace ckpt
