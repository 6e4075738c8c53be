#pragma once

#include "coder/fields.h"

namespace ckpt::coder {

/// Loads libzstd on need, as the next does.
void append_zstd(std::string& out, Bytes bytes, int level);
/// Throws unless `frame` gives exactly as many bytes as `out` has.
void decode_zstd(Bytes frame, std::span<std::byte> out);

}  // namespace ckpt::coder
