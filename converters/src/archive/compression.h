#pragma once

#include <cstdint>
#include <string_view>

#include "ckpt/tensor.h"

namespace ckpt::compression {

/// True of gzip, bzip2, xz and Zstandard.
bool is_compressed(std::string_view head);

/// How much an archive of this size may expand to: the scratch limit, and unless the user chose that, at most
/// 200 times as much or 256 MiB. No model's weights shrink that far.
std::uint64_t expansion_limit(std::uint64_t size);

/// Spools all that `file` expands to, and checks whatever checksums its format has.
StoragePtr decompress(const Storage& file, std::string_view head);

}  // namespace ckpt::compression
