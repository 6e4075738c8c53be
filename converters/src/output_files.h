#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "format.h"

namespace ckpt {

/// A file whose every byte is known in advance.
struct PlannedFile {
  std::string name;
  std::vector<StoragePtr> pieces;
};

/// One file, or several shards and an index that lists them.
struct FileSet {
  std::vector<PlannedFile> files;
  /// The index, were the files to have these names. Null if there is only one.
  std::function<PlannedFile(std::span<const std::string> names)> index_for;

  /// The files, and then their index if they have one.
  std::vector<PlannedFile> all() const;
};

/// Writes the set into `folder`, and returns its size. Whenever it is stopped, an index that it replaces
/// leads to all of the old shards or to all of the new ones.
std::uint64_t write_files(const FileSet& set, const std::filesystem::path& folder, const WriteJob& job);

/// Writes the new folder `job.path`, which appears whole or not at all.
std::uint64_t write_folder(const std::vector<PlannedFile>& files, const WriteJob& job);

}  // namespace ckpt
