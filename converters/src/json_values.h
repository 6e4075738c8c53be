#pragma once

#include <string>

#include "ckpt/value.h"

namespace ckpt {

/// Also reads the NaN and Infinity that Python writes. Keys keep their order.
Value parse_json(const std::string& text);
/// The same for a whole file, within the limit on size.
Value read_json(const Storage& file);

enum class JsonStyle { compact, indented };
/// Throws for what JSON cannot hold.
std::string to_json(const Value& value, JsonStyle style);

}  // namespace ckpt
