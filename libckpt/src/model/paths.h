#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ckpt/value.h"

namespace ckpt {

/// A path joins keys with `/`, and writes `~1` for a `/` inside a key and `~0` for a `~`.
std::string join_path(std::string_view parent, std::string_view key);
std::vector<std::string> split_path(std::string_view path);

/// How the key of the `index`th entry of a dict is spelled in a path.
std::string key_name(const Value& key, std::size_t index = 0);

/// Visits the values that `parent` holds, each with its path from `parent`. An object's attributes appear
/// under their own names; what has no name starts with `@`, as in `@args/0` and `@state`.
void for_each_named_child(const Value& parent,
                          const std::function<void(const std::string&, const Value&)>& visit);

/// Visits each tensor once for every path to it that passes through no value twice.
/// `ancestors` runs from the root to the tensor's parent.
void for_each_tensor(const Value& root, const std::function<void(const std::string& path, const Value& tensor,
                                                                 std::span<const Value> ancestors)>& visit);

}  // namespace ckpt
