#pragma once

// The flags that would settle what does not fit. Only the user turns them into pairings.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

using NamedShapes = std::vector<std::pair<std::string, Shape>>;

/// For some of the `missing` names, the `unused` one that is likely to be the same weight. A module is only
/// paired whole, with one of the same shapes.
std::map<std::string, std::string> likely_old_names(const NamedShapes& missing, const NamedShapes& unused);

/// Few patterns and replacements that give each old name its new one, and leave the other `names` as they
/// are.
std::vector<std::pair<std::string, std::string>> rename_rules(
    const std::map<std::string, std::string>& old_by_new, std::vector<std::string> names);

/// Few globs that match the `chosen` of `all` the names, and no other.
std::vector<std::string> globs_for(const std::vector<std::string>& chosen,
                                   const std::vector<std::string>& all);

}  // namespace ckpt
