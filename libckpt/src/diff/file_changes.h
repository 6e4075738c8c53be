#pragma once

#include <vector>

#include "ckpt/diff.h"

namespace ckpt {

/// Between two folders. Files of tensors are left to the comparison of those, and JSON settings that both
/// have to the comparison of their keys.
std::vector<FileChange> compare_files(const Source& before, const Source& after, bool quick,
                                      Progress& progress);

}  // namespace ckpt
