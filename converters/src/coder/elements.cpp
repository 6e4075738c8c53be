#include "coder/elements.h"

#include "coder/byte_kernels.h"
#include "kernels/simd.h"
#include "model/views.h"
#include "support/chunks.h"

namespace ckpt::coder {
namespace {

/// Floats that are converted at a time, within a core's first-level cache.
constexpr std::size_t converted_block = 4096;

}  // namespace

Element element_of(DType dtype) {
  if (dtype == DType::float32 || dtype == DType::complex64) return Element::float32;
  if (dtype == DType::float16 || dtype == DType::complex32) return Element::float16;
  if (dtype == DType::bfloat16) return Element::bfloat16;
  constexpr std::array plain = {Element::bits8, Element::bits16, Element::bits32, Element::bits64};
  return plain.at(std::countr_zero(component_size(dtype)));
}

Element take_element(Fields& fields) {
  return static_cast<Element>(fields.varint(static_cast<std::uint64_t>(Element::float32)));
}

std::size_t width_of(Element element) {
  constexpr std::array<std::size_t, 8> widths = {1, 1, 2, 4, 8, 2, 2, 4};
  return widths.at(static_cast<std::size_t>(element));
}

bool can_convert(Element from, Element to) { return from == to || std::min(from, to) >= Element::float16; }

void convert(Element from, Bytes values, Element to, std::byte* out) {
  const auto widen = from == Element::float16 ? simd::widen_half : simd::widen_bfloat;
  const auto round = to == Element::float16 ? simd::narrow_to_half : simd::narrow_to_bfloat;
  const Scratch scratch;
  for_each_block(
      0, values.size() / width_of(from), converted_block, [&](std::uint64_t first, std::size_t count) {
        float* wide =
            to == Element::float32 ? reinterpret_cast<float*>(out) + first : scratch.as<float>(count).data();
        if (from == Element::float32) {
          std::memcpy(wide, &values[first * sizeof(float)], count * sizeof(float));
        } else {
          widen(reinterpret_cast<const std::uint16_t*>(values.data()) + first, wide, count);
        }
        clear_nans(wide, count);
        if (to != Element::float32) round(wide, reinterpret_cast<std::uint16_t*>(out) + first, count);
      });
}

std::optional<Element> narrow(Element element, Bytes values, std::byte* out) {
  if (element != Element::float32) return std::nullopt;
  const Scratch back;
  for (const Element half : {Element::bfloat16, Element::float16}) {
    bool is_exact = true;
    for (std::size_t at = 0; at < values.size() && is_exact; at += converted_block * sizeof(float)) {
      const Bytes block = values.subspan(at, std::min(converted_block * sizeof(float), values.size() - at));
      convert(element, block, half, out + at / 2);
      convert(half, {out + at / 2, block.size() / 2}, element, back.bytes(0).data());
      is_exact = same_bytes(block, back.bytes(block.size()));
    }
    if (is_exact) return half;
  }
  return std::nullopt;
}

}  // namespace ckpt::coder
