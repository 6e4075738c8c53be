#pragma once

#include <vector>

#include "layout/inventory.h"
#include "settings/stored_settings.h"

namespace ckpt {

/// The vocabulary, and each stack's width, feed-forward width and depth, as far as the weights' names reveal
/// them.
std::vector<Dimension> measure_dimensions(const Inventory& inventory, const NamedSettings& settings);

}  // namespace ckpt
