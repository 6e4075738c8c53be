#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ckpt/progress.h"
#include "ckpt/value.h"

namespace ckpt {

class CycleCollector;
struct Checkpoint;

/// What a file of a model's folder is for. docs/folders.md says what becomes of each.
enum class FileRole : std::uint8_t {
  weights,
  optimizer,
  state,  ///< what else resuming needs: the schedule, the step and the random states
  settings,
  tokenizer,
  variant,     ///< the model again, for another runtime or in another precision
  superseded,  ///< the weights in a format that their loader passes over
  checkpoint,  ///< a part of an earlier save of the run
  log,
  hidden,
  link,  ///< leads out of the folder, or to no file
  other,
};

std::string_view name_of(FileRole role);

/// One file of a checkpoint that is a folder.
struct FolderFile {
  /// Relative to the folder.
  std::string name;
  FileRole role = FileRole::other;
  /// Null for a `link`.
  StoragePtr contents;
  /// What it holds, if it is JSON of settings or an index of shards.
  Value json;
  /// Its tensors, or those of the shards that it lists. Null if it has none, or is such a shard.
  std::shared_ptr<const Checkpoint> checkpoint;
  /// The index that lists it, if it is a shard.
  std::string index;
  /// Why its tensors could not be read.
  std::exception_ptr failure;
  /// Its tensors are the folder's `root`. `checkpoint` keeps them as they were read.
  bool is_main = false;
  /// A transform has replaced its `checkpoint`, or else its `contents`.
  bool is_changed = false;
  /// It is a link out of the folder, and was read because the model cannot be without it.
  bool is_outside = false;

  std::uint64_t size() const { return contents ? contents->size() : 0; }
};

/// Where a checkpoint was read from.
struct Source {
  std::filesystem::path path;
  std::string format;
  /// Every file that holds a part of it, and their total size.
  std::vector<std::filesystem::path> files;
  std::uint64_t bytes = 0;
  /// What a container keeps beside its values: config.json, GGUF's keys, safetensors' metadata.
  Value metadata;
  /// The classes and functions that Python would import to load it.
  std::set<std::string> imports;
  std::vector<std::string> warnings;
  /// Tells the file that was read from any that has taken its place since. 0 if unknown.
  std::uint64_t stamp = 0;
  /// Every file of the tree, in the order of their names, if it is a folder.
  std::vector<FolderFile> folder;
};

/// A graph of values whose tensors are read on demand. Copies share the graph.
struct Checkpoint {
  /// Frees reference cycles in `root`. Declared first, so that it is destroyed last.
  std::shared_ptr<CycleCollector> collector;
  Value root;
  Source source;
  /// Assignment goes in this order, and the old collector must outlast the old `root`.
  std::shared_ptr<CycleCollector> collector_until_assigned = collector;
};

struct ReadOptions {
  /// Check each storage's CRC, where the file has one, as its bytes pass by.
  bool verify_checksums = true;
};

struct WriteOptions {
  bool overwrite = false;
  /// Work out the size and write nothing.
  bool dry_run = false;
  /// If not 0, replace only the file with this Source::stamp.
  std::uint64_t replaced_stamp = 0;
};

/// Reads the structure of anything that torch.save or torch.jit.save wrote. No code from the file runs.
Checkpoint read_torch(const std::filesystem::path& path, const ReadOptions& options = {});

/// Writes PyTorch's zip format, whole or not at all, and returns the file's size.
std::uint64_t write_torch(const Value& root, const std::filesystem::path& path,
                          const WriteOptions& options = {}, Progress& progress = Progress::unwatched());

}  // namespace ckpt
