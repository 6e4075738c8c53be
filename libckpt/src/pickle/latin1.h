#pragma once

// Protocols 0 to 2 have no bytes. They spell them as text, one code point to a byte, and store that in UTF-8.

#include <optional>
#include <string>
#include <string_view>

#include "ckpt/tensor.h"

namespace ckpt {

/// Null if the text has a code point that is no byte.
std::optional<std::string> bytes_from_text(std::string_view text);
std::string text_from_bytes(std::string_view bytes);

/// The same without holding the result. Each reads its argument once to learn the size.
StoragePtr bytes_from_text(const StoragePtr& text);
StoragePtr text_from_bytes(const StoragePtr& bytes);

}  // namespace ckpt
