#pragma once

#include "layout/inventory.h"

namespace ckpt {

/// The inventory of the root, and then of every other file of a folder, under that file's name.
Inventory take_whole_inventory(const Checkpoint& checkpoint);

/// True of a folder whose files are models by themselves, and not the shards of a training checkpoint.
inline bool is_model_tree(const Source& source) {
  return !source.folder.empty() && (source.format == "huggingface" || source.format == "folder");
}

/// What the names of a file's weights start with in that inventory, such as `unet.`.
std::string component_prefix(const FolderFile& file);

/// The file that holds the root's tensors. Null if it is no folder, or has no main weights.
const FolderFile* main_file(const Source& source);

/// The file that a path of the whole inventory lies in. Null for a path in the root.
const FolderFile* file_at(const Source& source, std::string_view path);

/// The names, with each subfolder whose every file is among them as `subfolder/*`.
std::vector<std::string> top_names(const Source& source, const std::vector<std::string>& names);

/// True of the files in which tensors were read, shards and their index included.
bool has_tensors(const FolderFile& file);

/// The size of all the others, less the config.json that counts as the main weights' settings.
std::uint64_t other_file_bytes(const Source& source);

}  // namespace ckpt
