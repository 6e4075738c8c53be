#pragma once

// How a whole checkpoint maps to groups and datasets, and returns from them.

#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt::hdf5 {

struct PlannedDataset {
  /// The first is the dataset's own, and the others are hard links to it.
  std::vector<std::string> paths;
  Tensor values;
};

struct Plan {
  /// Parents first.
  std::vector<std::string> groups;
  std::vector<PlannedDataset> datasets;
  /// The two root attributes.
  std::string structure;
  std::string storages;
};

/// Moves each group of overlapping views of `checkpoint` to a storage of its own on the way.
Plan plan_file(const Checkpoint& checkpoint);

/// Replaces the tree of groups with the checkpoint that ckpt wrote into them, if it did. If another program
/// has since added, removed or resized datasets, the tree stays, with a warning.
void restore_structure(Checkpoint& checkpoint);

}  // namespace ckpt::hdf5
