#pragma once

#include <string>
#include <vector>

#include "format.h"

namespace ckpt {

/// A file whose every byte is known in advance.
struct PlannedFile {
  std::string name;
  std::vector<StoragePtr> pieces;
};

/// Writes them all into `folder`, and only then gives them their names, in order. Returns their total size.
std::uint64_t write_files(const std::vector<PlannedFile>& files, const std::filesystem::path& folder,
                          const WriteJob& job);

/// The same into the new folder `job.path`, which appears whole or not at all.
std::uint64_t write_folder(const std::vector<PlannedFile>& files, const WriteJob& job);

}  // namespace ckpt
