#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// Opens a file or folder of any supported format, which is told by its content. Reads no tensor values.
Checkpoint open_checkpoint(const std::filesystem::path& path, const ReadOptions& options = {});

struct OutputFormat {
  /// As `--to` spells it.
  std::string name;
  /// The usual one. Empty for a folder.
  std::string extension;
  std::string description;
};

std::vector<OutputFormat> output_formats();

struct SaveOptions {
  /// One of output_formats(). If empty, the path's extension decides, or else the input's format.
  std::string format;
  bool overwrite = false;
  /// The path may be the checkpoint's own file.
  bool in_place = false;
  /// Report without writing.
  bool dry_run = false;

  /// safetensors: split the weights into files of at most this size.
  std::optional<std::uint64_t> max_shard_bytes;
  /// safetensors: globs of the names to store, of several on one tensor. The others become aliases.
  std::vector<std::string> prefer_names;
  /// safetensors: store a copy under each such name instead.
  bool copy_tied = false;
  /// HDF5: the deflate level, from 1 to 9.
  std::optional<int> compression;
  /// CTranslate2: store the matrices as int8, with a scale for each row.
  bool quantize = false;

  /// Refuse a draft whose cast has moved a value by more.
  std::optional<double> max_error;
  /// Read the output back for SaveReport::files.
  bool hash = false;
};

struct WrittenFile {
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  std::string sha256;
};

struct SaveReport {
  std::filesystem::path path;
  std::string format;
  bool dry_run = false;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  /// A dry run knows the exact size, except that of compressed HDF5.
  bool is_estimate = false;
  /// What each step saved. They sum to `input_bytes - output_bytes`.
  std::vector<Share> steps;
  std::optional<CastOutcome> cast;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  /// With SaveOptions::hash, unless it is a dry run.
  std::vector<WrittenFile> files;
};

/// Throws if save() would refuse this path or these options, which is worth knowing before a long rewrite.
void check_destination(const Source& source, const std::filesystem::path& path, const SaveOptions& options);

/// Writes whole or not at all.
SaveReport save(Rewrite draft, const std::filesystem::path& path, const SaveOptions& options = {},
                Progress& progress = Progress::unwatched());

}  // namespace ckpt
