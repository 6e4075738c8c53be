#pragma once

// The steps of a rewrite. Each changes `draft.checkpoint`, a clone, in place, and adds to its notes.

#include <vector>

#include "analysis/scan.h"
#include "ckpt/rewrite.h"

namespace ckpt {

/// Removes the sections with this role. False if there were none.
bool drop_sections(Rewrite& draft, Role role);

/// Throws if there is no EMA, or none that matches the weights.
void lay_ema_over_weights(Rewrite& draft);

/// Throws if something would be left that `torch.load(weights_only=True)` refuses.
void make_weights_only(Rewrite& draft);

void cast_weights(Rewrite& draft, const Inventory& inventory, const std::vector<WeightFacts>& facts,
                  const RewriteOptions& options);

}  // namespace ckpt
