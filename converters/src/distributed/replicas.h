#pragma once

// What several ranks each hold a copy of.

#include <string>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// Goes by the files' own checksums where it can, and reads the values where it cannot.
bool are_replicas(const std::vector<Tensor>& copies);

/// The one tensor that all the copies are. Throws if they differ: at once if checksums or a short read show
/// it, and otherwise when its values are read.
Tensor join_replicas(const std::vector<Tensor>& copies, const std::string& name);

}  // namespace ckpt
