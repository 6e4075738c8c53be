#pragma once

#include "ckpt/value.h"

namespace ckpt::train {

/// A command's flags, by their names without the leading dashes, and its operand under `data`:
///
///     {{"data", "data-bin"}, {"arch", "transformer"}, {"max-tokens", 4096}, {"fp16", true}}
///
/// A value may also be the text that would follow the flag. None leaves the flag out, and `_` stands for `-`.
using Settings = Dict;

}  // namespace ckpt::train
