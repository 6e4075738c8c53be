#pragma once

#include "layout/inventory.h"

namespace ckpt {

/// Gives the role `ema` to each section, and each prefix inside a state dict, that both speaks of an EMA and
/// repeats the names and shapes of a live network. Names must not have their sections' prefixes yet.
void find_emas(Inventory& inventory);

/// Why the EMA copies cannot be dropped or, with `to_apply`, laid over the weights. Null if they can.
std::optional<std::string> ema_ambiguity(const Inventory& inventory, bool to_apply);

}  // namespace ckpt
