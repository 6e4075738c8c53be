#pragma once

#include <string>

#include "layout/inventory.h"

namespace ckpt {

/// Such as `Adam`. Empty unless its state or its settings show which it is.
std::string optimizer_name(const Checkpoint& checkpoint, const Inventory& inventory);

/// True of a schedule-free optimizer that was saved in train mode. The weights beside it are then not the
/// ones to evaluate, which can be had only with its state.
bool optimizer_holds_the_model(const Checkpoint& checkpoint, const Inventory& inventory);

/// Throws if so, for a step that is about to drop the optimizer's state.
void refuse_to_lose_the_model(const Checkpoint& checkpoint, const Inventory& inventory);

}  // namespace ckpt
