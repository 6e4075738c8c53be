#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ckpt {

// These return parts of `text`. `key` is the name that it is stored under, if it has one.

/// Tokens whose form gives them away, and the values of keys such as `api_key`, also in JSON, YAML, a URL or
/// a command line.
std::vector<std::string_view> credentials_in(std::string_view text, std::string_view key);

/// Paths that start in someone's home folder.
std::vector<std::string_view> home_paths_in(std::string_view text);

/// Those, and any absolute path that is all of the text or of a quoted part of it, and the name of a user.
std::vector<std::string_view> personal_parts_of(std::string_view text, std::string_view key);

}  // namespace ckpt
