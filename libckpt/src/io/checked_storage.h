#pragma once

#include <cstdint>
#include <string>

#include "io/input_file.h"

namespace ckpt {

/// `bytes` with the CRC-32 that `file` declares for its entry `name`. With `enforce`, reads add up to a
/// check: the one that completes the storage throws ChecksumMismatch if it is damaged, at no extra reading.
StoragePtr with_checksum(StoragePtr bytes, std::uint32_t checksum, bool enforce, InputFilePtr file,
                         std::string name);

}  // namespace ckpt
