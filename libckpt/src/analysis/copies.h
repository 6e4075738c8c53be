#pragma once

// Which of the weights that a scan found equal can be stored once.

#include <span>
#include <vector>

#include "analysis/scan.h"

namespace ckpt {

/// Groups of distinct tensors with equal values, each by its first name, in ascending order.
std::vector<std::vector<std::size_t>> equal_weights(const Inventory& inventory, const Ledger& ledger,
                                                    const std::vector<WeightFacts>& facts);

/// Those of a group that the checkpoint's usual loader reads alike once they are tied.
std::vector<std::size_t> tieable(const Checkpoint& checkpoint, const Inventory& inventory,
                                 std::span<const std::size_t> group);

}  // namespace ckpt
