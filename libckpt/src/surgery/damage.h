#pragma once

#include <unordered_set>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// The storages that are cut off or fail their checksums. Reads whatever has not been checked yet.
std::unordered_set<const Storage*> damaged_storages(const Value& root, Progress& progress);

}  // namespace ckpt
