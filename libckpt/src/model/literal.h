#pragma once

#include <string_view>

#include "ckpt/value.h"

namespace ckpt {

/// Reads what fairseq hands to Python's eval or to json.loads: numbers, strings, True, False, None, and
/// tuples, lists and dicts of them. As in Python, `1,2` is a tuple.
Value parse_literal(std::string_view text);

}  // namespace ckpt
