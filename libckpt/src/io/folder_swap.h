#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace ckpt {

/// Why `folder`, which must be canonical, cannot be exchanged for another. Empty if it can.
std::string obstacle_to_swapping(const std::filesystem::path& folder);

/// Puts `fresh` at `folder`, in one step where the file system can. Whatever `folder` holds carries over, but
/// for the files with these `replaced` names. Throws filesystem_error, having changed nothing.
void swap_folder(const std::filesystem::path& fresh, const std::filesystem::path& folder,
                 const std::set<std::string>& replaced);

}  // namespace ckpt
