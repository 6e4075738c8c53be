#pragma once

#include <map>

#include "layout/inventory.h"

namespace ckpt {

/// The fp32 values that an optimizer keeps for a weight of a 16-bit model.
struct MasterWeight {
  /// The tensor of the inventory that has the values.
  std::size_t state = 0;
  Tensor values;
};

/// By each name of a weight. Only those that round to their weights, whether they lie under names, in lists
/// or end to end.
std::map<std::size_t, MasterWeight> find_master_weights(const Checkpoint& checkpoint,
                                                        const Inventory& inventory, Progress& progress);

}  // namespace ckpt
