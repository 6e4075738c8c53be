#pragma once

#include <optional>

#include "ckpt/tensor.h"
#include "coder/fields.h"

namespace ckpt::coder {

/// All that the coder needs to know of a dtype. The numbers are the format's.
enum class Element : std::uint8_t { bytes, bits8, bits16, bits32, bits64, float16, bfloat16, float32 };

/// Of a complex dtype, that of its parts.
Element element_of(DType dtype);
Element take_element(Fields& fields);
std::size_t width_of(Element element);

/// True if one can stand for the other: they are the same, or both are floats.
bool can_convert(Element from, Element to);
/// Between two float types: to nearest even, with each NaN made +0. Both arrays are aligned.
void convert(Element from, Bytes values, Element to, std::byte* out);

/// The 16-bit type that holds these values exactly, if there is one. `out` then has them in it.
std::optional<Element> narrow(Element element, Bytes values, std::byte* out);

}  // namespace ckpt::coder
