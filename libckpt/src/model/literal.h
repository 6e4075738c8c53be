#pragma once

#include <string_view>

#include "ckpt/value.h"

namespace ckpt {

/// What Python's `ast.literal_eval` makes of the text. Since fairseq hands some flags to json.loads or to
/// float(), it also takes `true`, `false`, `null`, `inf` and `nan`.
Value parse_literal(std::string_view text);

}  // namespace ckpt
