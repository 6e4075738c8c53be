#pragma once

#include "ckpt/tensor.h"

namespace ckpt {

/// The elements of `source`, converted as they are read. With `clamp`, a finite value that is too large for
/// `to` becomes its largest finite value instead of infinity.
StoragePtr cast_storage(StoragePtr source, DType from, DType to, bool clamp = false);

}  // namespace ckpt
