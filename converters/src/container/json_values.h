#pragma once

#include <functional>
#include <string>

#include "ckpt/value.h"
#include "io/input_folder.h"

namespace ckpt {

/// Also reads the NaN and Infinity that Python writes. Keys keep their order.
Value parse_json(const std::string& text);
/// The same for a whole file, within the limit on size.
Value read_json(const Storage& file);
/// The same, with errors that name the file.
Value read_json(const InputFolder& folder, const std::string& name);
/// Hands over the members of one strict JSON object as they are read, so that they are never all in memory.
void for_each_json_member(std::string_view text,
                          const std::function<void(const Value& key, const Value&)>& visit);

enum class JsonStyle { compact, indented };
/// Throws for what JSON cannot hold.
std::string to_json(const Value& value, JsonStyle style);

}  // namespace ckpt
