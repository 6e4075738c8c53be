#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "container/format.h"
#include "io/output_tree.h"

namespace ckpt {

/// One file, or several shards and an index that lists them.
struct FileSet {
  std::vector<PlannedFile> files;
  /// The index, were the files to have these names. Null if there is only one.
  std::function<PlannedFile(std::span<const std::string> names)> index_for;

  /// The files, and then their index if they have one.
  std::vector<PlannedFile> all() const;
};

/// A loader takes a folder for a model once certain files are in it. Those rank higher, and arrive last.
int arrival_rank(const std::string& name);
/// For a tree with these files, which takes the place of any other form of their weights.
TreeOptions replacing_model(std::span<const std::string> names, bool overwrite);

// Both return the size of the files, and remove the older forms of the weights that they write: the whole
// file beside new shards, the shards of another count, pytorch_model.bin beside model.safetensors.

/// Writes the set beside `job.path`, which then names its last file.
std::uint64_t write_files(const FileSet& set, WriteJob& job);

/// Writes the tree `job.path`. All else that the folder holds stays, but for the `dropped` files of a tree
/// that is rewritten in place.
std::uint64_t write_folder(std::vector<PlannedFile> files, WriteJob& job,
                           std::vector<std::string> dropped = {});

}  // namespace ckpt
