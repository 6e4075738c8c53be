#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// One file of a tree: either its `pieces` end to end, or what `write` puts at the path that it is given.
struct PlannedFile {
  /// Relative to the tree. It may have subfolders.
  std::string name;
  std::vector<StoragePtr> pieces;
  std::function<void(const std::filesystem::path&)> write;
  /// What `write` will write, as far as that is known.
  std::uint64_t written_bytes = 0;

  std::uint64_t size() const;
};

/// Writes the pieces of a file that stands alone.
void write_file(const PlannedFile& file, const std::filesystem::path& path, const WriteOptions& options,
                Progress& progress = Progress::unwatched());

struct TreeOptions {
  bool overwrite = false;
  /// The folder is not the output's own: it may be full without `overwrite`, and is never swapped.
  bool shares_folder = false;
  /// Says whether a file that is there already, by its name in the tree, is a part of the old output. Those
  /// are removed, and all others stay. It is asked only in the subfolders that the new output has.
  std::function<bool(const std::string&)> is_stale;
  /// More files of the old output to remove.
  std::vector<std::string> dropped;
  /// Where the last file is an index of all the others: that index, were they to have these names. With it,
  /// shards can replace shards of the same names in a shared folder.
  std::function<PlannedFile(std::span<const std::string>)> index_for;
};

/// Throws unless a tree may be written at `folder`.
void check_folder_writable(const std::filesystem::path& folder, bool overwrite);

/// The files in `folder` that writing these would overwrite or remove. Throws if it would be refused.
std::vector<std::filesystem::path> files_replaced_by(std::span<const PlannedFile> files,
                                                     const std::filesystem::path& folder,
                                                     const TreeOptions& options);

/// Writes the files into `folder`, so that however it is stopped, a loader finds the old output or the new
/// one. List last the file that a loader looks for first.
///
/// A new folder appears in one step. One that is there stays where it stands, and the last file is the last
/// to arrive in it. Only if another file must be overwritten too is it swapped for a copy that keeps all
/// else. Of two writers at once, the second to finish throws.
void write_tree(std::span<const PlannedFile> files, const std::filesystem::path& folder,
                const TreeOptions& options, Progress& progress = Progress::unwatched());

/// The same for files that are made together. `fill` writes them all, by name only, into the hidden folder
/// that it is given, each through an OutputFile.
void write_tree(std::span<const std::string> names, const std::filesystem::path& folder,
                const TreeOptions& options, const std::function<void(const std::filesystem::path&)>& fill);

}  // namespace ckpt
