#pragma once

// The steps of a rewrite. Each changes `draft.checkpoint`, a clone, in place, and adds to its notes.

#include <functional>
#include <vector>

#include "analysis/scan.h"
#include "ckpt/rewrite.h"
#include "rewrite/tally.h"

namespace ckpt {

/// Removes the sections that are chosen. False if there were none.
bool drop_sections(Rewrite& draft, const Inventory& inventory,
                   const std::function<bool(const Section&)>& is_chosen);
bool drop_sections(Rewrite& draft, Role role);

/// Applies and drops EMA copies, and drops the optimizer's state, as far as the options and the evidence
/// allow.
void strip(Rewrite& draft, const Inventory& inventory, const RewriteOptions& options, Tally& tally);

/// Throws if it is not clear which weights an EMA belongs to.
void lay_ema_over_weights(Rewrite& draft, const Inventory& inventory);

/// Says which EMA copies stay because a loader may read them, and what they cost.
void tell_of_kept_emas(Rewrite& draft, const Inventory& inventory);

/// Throws if something would be left that `torch.load(weights_only=True)` refuses.
void make_weights_only(Rewrite& draft);

/// Blanks credentials, and with `scrub` paths and user names.
void blank_secrets(Rewrite& draft, bool scrub);

/// Throws if a trained parameter is not finite.
void refuse_diverged(const Inventory& inventory, const std::vector<WeightFacts>& facts);

/// `is_alone` says that the output's format is still open, as that of a file in a folder is not.
void tie_copies(Rewrite& draft, const Inventory& inventory, const Ledger& ledger,
                const std::vector<WeightFacts>& facts, bool is_alone);

void cast_weights(Rewrite& draft, const Inventory& inventory, const std::vector<WeightFacts>& facts,
                  const RewriteOptions& options);

/// Makes config.json name the weights' new dtype if `changes_loading`, or else the one that they loaded in.
void declare_dtype(Rewrite& draft, const Inventory& inventory, std::optional<DType> before,
                   bool changes_loading);

}  // namespace ckpt
