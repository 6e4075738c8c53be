#pragma once

#include "container/format.h"

namespace ckpt {

// Groups become dicts and datasets tensors. The root's attributes become the metadata, and those of other
// objects go under its entry `@attributes`, by path.
inline constexpr std::string_view attributes_key = "@attributes";

// A file that ckpt wrote also has these two root attributes, from which the whole checkpoint returns.
/// A pickle of (root, metadata) in PyTorch's dialect, as bytes.
inline constexpr const char* structure_attribute = "ckpt_structure";
/// JSON: {"version", "datasets": how many names it wrote, "storages": [[dataset, axes...], ...]}.
/// A storage is the values of its dataset with the dimensions in the order of those axes.
inline constexpr const char* storages_attribute = "ckpt_storages";
inline constexpr std::int64_t structure_version = 1;

bool is_hdf5(const Candidate& candidate);
Checkpoint read_hdf5(const Candidate& candidate, const ReadOptions& options);
std::uint64_t write_hdf5(WriteJob& job);

/// Keras 3's zip of a configuration and an HDF5 file of weights.
bool is_keras_archive(const Candidate& candidate);
Checkpoint read_keras_archive(const Candidate& candidate, const ReadOptions& options);
/// The same, saved with `zipped=False`.
bool is_keras_folder(const Candidate& candidate);
Checkpoint read_keras_folder(const Candidate& candidate, const ReadOptions& options);
/// The `*.weights.json` that lists shards.
bool is_keras_index(const Candidate& candidate);
Checkpoint read_keras_index(const Candidate& candidate, const ReadOptions& options);

}  // namespace ckpt
