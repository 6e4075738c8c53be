#pragma once

#include <string_view>

#include "ckpt/value.h"

namespace ckpt::train {

/// The value of what fairseq hands to Python's eval, such as `[(512, 3)] * 4 + [(768, 3)]`: whole numbers,
/// True and False, lists and tuples of them, `+` and `*`. Throws for anything else, and for a huge result.
Value evaluate(std::string_view expression);

}  // namespace ckpt::train
