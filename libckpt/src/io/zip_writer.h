#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

struct ZipMember {
  std::string name;
  StoragePtr bytes;
};

/// Writes the members uncompressed, each at a multiple of 64 bytes, and returns the file's size.
/// The archive holds no dates, so equal members give equal files.
std::uint64_t write_zip(const std::vector<ZipMember>& members, const std::filesystem::path& path,
                        const WriteOptions& options, Progress& progress);

}  // namespace ckpt
