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

/// The same without holding the result. Each reads all of its argument when it is first asked for its size.
StoragePtr bytes_from_text(const StoragePtr& text);
StoragePtr text_from_bytes(const StoragePtr& bytes);
/// Spares the result of bytes_from_text() that reading. Its first read then checks the size.
StoragePtr with_known_size(const StoragePtr& bytes, std::uint64_t size);

}  // namespace ckpt
