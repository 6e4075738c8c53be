#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ckpt/tensor.h"

namespace ckpt {

/// `334.2 MiB`, or `512 B`.
std::string format_bytes(std::uint64_t bytes);
/// `+334.2 MiB` or `-512 B`.
std::string format_signed_bytes(std::int64_t bytes);
/// `175,316,992`.
std::string format_count(std::uint64_t count);
/// `1 tensor` or `2 tensors`.
std::string format_count(std::uint64_t count, std::string_view noun);
/// `[512, 2048]`.
std::string format_shape(const Shape& shape);

/// Valid UTF-8, in which each byte that was not has become `\xNN`.
std::string valid_utf8(std::string_view text);
/// As valid_utf8, with control and text-direction characters escaped too: safe to show to a person.
std::string printable(std::string_view text);
/// One word for bash or zsh, whatever it holds.
std::string shell_quote(std::string_view word);

}  // namespace ckpt
