#pragma once

// For checkpoints that are spread over several files.

#include <filesystem>
#include <string_view>

#include "io/input_file.h"

namespace ckpt {

/// True if a relative path of this name cannot lead out of its folder.
bool stays_inside(std::string_view name);

/// The name of a file that an index lists, in its plainest spelling. Throws if it leads out of the folder.
std::string part_name(std::string_view name);

/// A checkpoint with no values and no files yet.
Checkpoint checkpoint_of_parts(const std::filesystem::path& path, std::string format);
void add_part(Checkpoint& whole, const InputFile& file);
/// Takes over the part's files, imports and warnings. Its values are the caller's to place.
void add_part(Checkpoint& whole, const Checkpoint& part);

}  // namespace ckpt
