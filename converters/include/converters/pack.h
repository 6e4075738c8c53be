#pragma once

// A pack holds a file or a folder exactly, in less room. open_checkpoint() reads one in place.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

struct PackOptions {
  /// The model that it was finetuned from, or empty. The pack cannot be read without it.
  std::filesystem::path base;
  bool overwrite = false;
  /// Estimate the size from a sample, and write nothing. The output's path may then be empty.
  bool dry_run = false;
};

struct HashedFile {
  std::string name;
  std::uint64_t bytes = 0;
  /// As `xxhsum -H2` prints it.
  std::string xxh128;
};

struct PackBase {
  /// Of its file or folder, when the pack was written.
  std::string name;
  /// Those that the pack needs.
  std::vector<HashedFile> files;
};

/// What became of one kind of bytes.
struct PackPart {
  /// Tensors coded `alone`, against the `base` or an `earlier` checkpoint, or `repeated`; the `other` bytes
  /// of the files; or the pack's `index`.
  std::string code;
  std::uint64_t tensors = 0;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
};

struct PackReport {
  std::filesystem::path path;
  bool dry_run = false;
  bool is_estimate = false;
  std::uint64_t files = 0;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  /// They sum to both sizes.
  std::vector<PackPart> parts;
  std::optional<PackBase> base;
  std::vector<std::string> warnings;
};

/// Packs any file or folder. The pack appears only once it has been decoded again, to the input's hashes.
PackReport pack(const std::filesystem::path& input, const std::filesystem::path& output,
                const PackOptions& options = {}, Progress& progress = Progress::unwatched());

struct UnpackOptions {
  /// If empty, it is looked for as docs/archive.md says.
  std::filesystem::path base;
  bool overwrite = false;
  bool dry_run = false;
  /// Of a damaged pack of several files, write those that are whole.
  bool skip_damaged = false;
};

struct UnpackReport {
  std::filesystem::path path;
  bool dry_run = false;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  std::vector<HashedFile> files;
  /// The files that `skip_damaged` left out.
  std::vector<std::string> lost;
  std::vector<std::string> warnings;
};

/// Writes what was packed, whole or not at all, with each file's hash checked. `path` may go on into the
/// pack, as `run.ckpack/checkpoint3.pt` does.
UnpackReport unpack(const std::filesystem::path& path, const std::filesystem::path& output,
                    const UnpackOptions& options = {}, Progress& progress = Progress::unwatched());

/// As open_checkpoint(), for a pack whose base may be named. One that is cut short opens too.
Checkpoint open_pack(const std::filesystem::path& path, const std::filesystem::path& base,
                     const ReadOptions& options = {});

/// About how large a pack of it would be, from 1.5 MiB of its tensors.
std::uint64_t estimate_packed_bytes(const Checkpoint& checkpoint);
/// The same for one pack of several files or folders below `folder`, as a dry run finds it.
std::uint64_t estimate_packed_bytes(const std::filesystem::path& folder,
                                    std::span<const std::filesystem::path> paths,
                                    Progress& progress = Progress::unwatched());

struct PackSummary {
  std::uint64_t bytes = 0;
  std::uint64_t unpacked_bytes = 0;
  std::optional<PackBase> base;
};

/// The files that the pack at `path` cannot be read without. Empty if it is no pack. Throws if they are
/// missing.
std::vector<std::filesystem::path> base_files_of(const std::filesystem::path& path);

/// Of the pack that `path` names or leads into, or null if there is none. Needs no base.
std::optional<PackSummary> summarize_pack(const std::filesystem::path& path);

}  // namespace ckpt
