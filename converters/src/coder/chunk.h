#pragma once

// A chunk is the unit that is coded, checked and read by itself. Its values and its reference are aligned to
// their width, and of one size, which is not 0. The reference is what the values are expected to be, or is
// empty.

#include "coder/elements.h"

namespace ckpt::coder {

/// Of the values.
inline constexpr std::size_t chunk_size = 512 << 10;
/// The most that coding adds to them, and the least that it gives.
inline constexpr std::size_t chunk_overhead = 2;

/// Replaces `out` with the smallest coding that it finds.
void encode_chunk(Element element, Bytes values, Bytes reference, std::string& out);

bool needs_reference(Bytes chunk);
/// Throws if the chunk breaks the format's rules.
void decode_chunk(Element element, Bytes chunk, Bytes reference, std::span<std::byte> out);

}  // namespace ckpt::coder
