#pragma once

#include <string>

#include "ckpt/fit.h"

namespace ckpt {

/// Says how two shapes differ. `extends_labels` is true if the target's first classes are the source's.
Misfit shape_misfit(const std::string& name, const Shape& from, const Shape& to, bool extends_labels);

/// True if the target's config names its classes, and those of the source come first.
bool extends_labels(const Checkpoint& source, const Checkpoint& target);

}  // namespace ckpt
