#pragma once

// Each node of an OmegaConf tree points to its parent, so a pickled part of a config brings all of it along.

#include <string>
#include <vector>

#include "ckpt/value.h"

namespace ckpt {

/// Replaces each `${key}` with what it refers to, in place. Returns those that only Python could resolve.
std::vector<std::string> resolve_interpolations(const Value& root);

/// The configs that are in the file only because a part of them is.
std::vector<Value> hidden_parents(const Value& root);

/// Makes each such part a config of its own, with the values that it had.
void detach_from_hidden_parents(const Value& root);

}  // namespace ckpt
