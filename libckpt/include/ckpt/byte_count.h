#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ckpt {

/// Reads a size such as `2GB` or `500MiB`. Throws an error that names `flag` if it is none.
std::uint64_t parse_bytes(std::string_view flag, const std::string& text);

}  // namespace ckpt
