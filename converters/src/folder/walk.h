#pragma once

#include <vector>

#include "io/input_folder.h"

namespace ckpt {

/// Every file of the tree, in the order of their names, with its contents and no role yet. A link is followed
/// only to a file, and is marked if that lies outside. The links of the Hub's cache into its blobs are not.
std::vector<FolderFile> walk(const InputFolder& folder);

}  // namespace ckpt
