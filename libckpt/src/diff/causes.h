#pragma once

#include <vector>

#include "diff/matching.h"

namespace ckpt {

/// Why the files differ in size: signed shares that sum to the difference, largest first.
std::vector<Share> size_causes(const Survey& before, const Survey& after, const std::vector<Match>& matches);

}  // namespace ckpt
