#pragma once

#include "ckpt/fit.h"

namespace ckpt {

/// Leaves out the target's files that hold its old values, gives it the source's tokenizer if it has none,
/// and keeps the output from replacing the source.
void settle_target_files(Fitting& fitting, const Checkpoint& source);

}  // namespace ckpt
