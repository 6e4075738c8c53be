#pragma once

#include <functional>
#include <vector>

#include "ckpt/triage.h"
#include "layout/inventory.h"

namespace ckpt {

struct Triage {
  std::vector<BadValues> nans;
  /// Not those of masks, ranges and scores.
  std::vector<BadValues> infinities;
  /// Finite values that no training leaves, in parameters, running statistics and moments.
  std::vector<BadValues> outliers;
};

/// Reads once each tensor that `is_readable`, and again those with bad values.
Triage triage(const Checkpoint& checkpoint, const Inventory& inventory,
              const std::function<bool(const NamedTensor&)>& is_readable, Progress& progress);

}  // namespace ckpt
