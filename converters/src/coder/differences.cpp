#include "coder/differences.h"

#include "coder/frequencies.h"
#include "support/chunks.h"

namespace ckpt::coder {
namespace {

/// An element of 8 bytes is coded as two of 4.
Referenced job_for(Element element, Bytes reference) {
  const std::size_t width = std::min<std::size_t>(width_of(element), 4);
  return {reference.data(), reference.size() / width, width, {}};
}

int mantissa_bits(Element element) {
  switch (element) {
    case Element::float32: return 23;
    case Element::bfloat16: return 7;
    case Element::float16: return 10;
    case Element::bits64: return 20;  // of a double's upper half
    default: return 3;
  }
}

/// The exponents from the largest common one downwards, and only as many as will pay for their tables.
Contexts choose_contexts(Element element, const Referenced& job) {
  constexpr std::size_t elements_per_table = 2048;
  Contexts contexts{
      .shift = mantissa_bits(element),
      .count = static_cast<int>(std::clamp<std::size_t>(job.count / elements_per_table, 1, most_contexts))};
  std::array<int, 128> exponents{};
  for (std::size_t index = 0; index < exponents.size(); ++index) {
    const std::size_t at = (index * job.count / exponents.size()) | (element == Element::bits64 ? 1 : 0);
    std::uint32_t word = 0;
    std::memcpy(&word, job.reference + at * job.width, job.width);
    exponents[index] = static_cast<int>((word & ((1U << (8 * job.width - 1)) - 1)) >> contexts.shift);
  }
  const auto common = exponents.end() - exponents.size() / 8;
  std::ranges::nth_element(exponents, common);
  contexts.lowest = std::max(0, *common + contexts.count / 5 - (contexts.count - 1));
  return contexts;
}

}  // namespace

bool append_differences(std::string& out, Element element, Bytes values, Bytes reference) {
  Referenced job = job_for(element, reference);
  job.contexts = choose_contexts(element, job);
  for (const int field : {job.contexts.shift, job.contexts.lowest, job.contexts.count})
    append_varint(out, field);

  std::array<Counts, most_contexts> counts{};
  count_differences(values.data(), job, counts.data());
  std::array<std::uint32_t, most_contexts * symbol_count> codes{};
  for (int context = 0; context < job.contexts.count; ++context) {
    const Counts frequencies = normalized(counts[context]);
    append_frequencies(out, frequencies);
    fill_codes(frequencies, &codes[context * symbol_count]);
  }
  const Scratch scratch;
  Stack stack{scratch.bytes(0).data(), 0, Scratch::capacity};
  if (!encode_differences(values.data(), job, codes.data(), stack)) return false;
  append_sized(out, scratch.bytes(stack.size));
  return true;
}

void take_differences(Fields& fields, Element element, Bytes reference, std::span<std::byte> out) {
  Referenced job = job_for(element, reference);
  const std::size_t bits = 8 * job.width;
  job.contexts.shift = static_cast<int>(fields.varint(bits - 1));
  job.contexts.lowest = static_cast<int>(fields.varint(std::numeric_limits<std::int32_t>::max()));
  job.contexts.count = static_cast<int>(fields.varint(most_contexts));
  require(job.contexts.count > 0, "a difference has no table");
  const Scratch scratch;
  const std::span<std::uint32_t> slots = scratch.as<std::uint32_t>(job.contexts.count * slot_count);
  for (std::size_t first = 0; first < slots.size(); first += slot_count)
    fill_slots(take_frequencies(fields, 8 * bits - 16), &slots[first]);
  require(decode_differences(take_stack(fields), job, slots.data(), out.data()),
          "a difference does not decode");
}

}  // namespace ckpt::coder
