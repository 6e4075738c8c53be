#pragma once

// Elements on their own: each byte position is a plane with its own frequencies. A float's exponent is one
// plane.

#include "coder/elements.h"

namespace ckpt::coder {

void append_planes(std::string& out, Element element, Bytes values);
void take_planes(Fields& fields, Element element, std::span<std::byte> out);

/// About what share of their size append_planes() would need for many values like these.
double share_in_planes(Element element, Bytes values);

}  // namespace ckpt::coder
