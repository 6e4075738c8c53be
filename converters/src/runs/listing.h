#pragma once

#include <map>

#include "ckpt/progress.h"
#include "runs/disk_files.h"

namespace ckpt {

/// Files that may be one checkpoint, by their names.
struct Place {
  /// The first is what to open: a file, an index of shards or a folder.
  std::vector<DiskFile> files;
  /// The folder of its run.
  std::string run;
  /// What lies directly in its folder and is no part of it, such as the saves that led to a final model.
  std::set<std::string> left_out;
  /// It is a revision in a Hugging Face cache.
  bool is_snapshot = false;

  /// What names it, if it is the files of several ranks among other files.
  std::string set;

  const DiskFile& top() const { return files.front(); }
  const std::string& path() const { return set.empty() ? top().path : set; }
};

/// Every file of some trees is in one of `places`, `shared` and `other_bytes`.
struct Listing {
  std::vector<Place> places;
  /// The sizes of the files that a checkpoint may yet claim: hard links and a cache's blobs.
  std::map<FileId, std::uint64_t> shared;
  std::uint64_t other_bytes = 0;
  /// The part of `other_bytes` that is folders.
  std::uint64_t folder_bytes = 0;
  /// What the symbolic links lead to, each with the path of one of them.
  std::map<FileId, std::string> link_targets;
  /// The folders that an interrupted `clean` had begun to remove.
  std::vector<DiskFile> leftovers;
  std::vector<std::string> problems;

  void add_other(const DiskFile& file);
  void note_link(const DiskFile& file);
};

/// Follows no link below the paths. Throws if one of them does not exist.
Listing list_trees(std::span<const std::filesystem::path> paths, Progress& progress);

}  // namespace ckpt
