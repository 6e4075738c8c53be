#pragma once

// What transforms do to the files of a folder other than its main weights.

#include <functional>
#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// Removes the chosen files, with the shards of any index among them, and credits `code` with their size.
/// Returns their names, shortened to whole subfolders.
std::vector<std::string> drop_files(Rewrite& draft, const std::string& code,
                                    const std::function<bool(const FolderFile&)>& is_chosen);

/// Removes the optimizer's files, and those that would resume the run without them. False if there were none.
bool drop_optimizer_files(Rewrite& draft);

/// Removes the formats of the weights that their loader passes over, unless one proves to hold other values.
void drop_superseded_files(Rewrite& draft, Progress& progress);

/// For a transform that changes what the model computes: removes its copies in other formats.
void drop_stale_copies(Rewrite& draft);

/// Calls `transform` on each other file of weights that ckpt can write, and adds its report to the draft's.
void transform_other_weights(Rewrite& draft, const std::function<Rewrite(const FolderFile&)>& transform);

/// True of the formats that a folder's file can be written in again.
bool can_be_mirrored(const Checkpoint& file);

}  // namespace ckpt
