#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ckpt {

/// How many of a file's first bytes are enough to tell what it is.
inline constexpr std::size_t head_bytes = 1024;

/// For the files that people get instead of the one they wanted (a Git LFS pointer, a web page, a compressed
/// archive): what it is and what to do. Null for any other file.
std::optional<std::string> explain_foreign_file(std::string_view head);

}  // namespace ckpt
