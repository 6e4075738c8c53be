#pragma once

// Elements beside their reference: each is its distance from it, counted in representable numbers. Training
// moves large and small weights by like amounts, so the reference's exponent tells how many of those to
// expect.

#include "coder/elements.h"

namespace ckpt::coder {

/// False, with `out` in any state, if they would not be smaller than a chunk.
bool append_differences(std::string& out, Element element, Bytes values, Bytes reference);
void take_differences(Fields& fields, Element element, Bytes reference, std::span<std::byte> out);

}  // namespace ckpt::coder
