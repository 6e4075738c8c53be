#pragma once

// The parts of `edit`. Each changes `draft.checkpoint`, a clone, in place.

#include <functional>

#include "ckpt/surgery.h"
#include "layout/inventory.h"

namespace ckpt {

void extract(Rewrite& draft, const std::vector<std::string>& globs, Progress& progress);
/// Returns true if it has changed the root.
bool drop(Rewrite& draft, const std::vector<std::string>& globs);
void fold(Rewrite& draft, Progress& progress);
void keep_layers(Rewrite& draft, const std::vector<LayerChoice>& choices);
void rename_weights(Rewrite& draft, const EditOptions& options);
void set_setting(Rewrite& draft, const std::string& key, const std::string& text);

/// True if it asks for more than a change of vocabulary.
bool has_other_edits(const EditOptions& options);

/// The mappings that hold the weights and their averages.
std::vector<Value> state_dicts_of(const Checkpoint& checkpoint, const Inventory& inventory);

}  // namespace ckpt
