#pragma once

// The signs that a weight was trained, as opposed to counted, computed or looked up.

#include "layout/inventory.h"

namespace ckpt {

/// A layer's weight or bias, by its name or because it was saved as an `nn.Parameter`.
bool is_layer_parameter(const NamedTensor& named);

/// A large matrix whose name does not speak of a table, a filter or a statistic.
bool is_large_matrix(const NamedTensor& named);

/// True of what training makes finite unless it has diverged: those two, and running statistics.
bool shows_divergence(const NamedTensor& named);

/// True of the numbers that mean the same in any floating dtype that can hold them.
bool may_be_cast(const NamedTensor& named);

/// Of those, true where the loader converts them back, so that their dtype is only how they are stored.
bool may_be_narrowed(const NamedTensor& named, const Framework& framework);

/// False where the checkpoint's usual loaders know no bfloat16.
bool holds_bfloat(const Source& source);

/// True where infinity is a value like any other: in an attention mask, or in the range of an observer that
/// has seen nothing yet.
bool may_hold_infinity(const NamedTensor& named);
/// The same where its values are known, which can show a mask by any name.
bool may_hold_infinity(const NamedTensor& named, const Statistics& values);

}  // namespace ckpt
