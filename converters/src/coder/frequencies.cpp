#include "coder/frequencies.h"

#include <cmath>
#include <numeric>

namespace ckpt::coder {

double entropy_bytes(const Counts& counts) {
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  double bits = 0;
  for (const std::uint32_t count : counts) bits += count == 0 ? 0 : count * std::log2(total / count);
  return bits / 8;
}

Counts normalized(const Counts& counts) {
  std::uint64_t total = std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
  if (total == 0) return {slot_count};
  std::array<std::uint8_t, symbol_count> present{};
  auto end = present.begin();
  for (std::size_t symbol = 0; symbol < symbol_count; ++symbol) {
    if (counts[symbol] > 0) *end++ = static_cast<std::uint8_t>(symbol);
  }
  std::sort(present.begin(), end, [&](std::uint8_t a, std::uint8_t b) {
    return counts[a] != counts[b] ? counts[a] < counts[b] : a < b;
  });
  // The rarest come first, so that all the others share what rounding them up costs.
  Counts frequencies{};
  std::uint64_t slots = slot_count;
  for (const std::uint8_t symbol : std::span(present.begin(), end)) {
    const std::uint64_t share = std::max<std::uint64_t>(1, (counts[symbol] * slots + total / 2) / total);
    frequencies[symbol] = static_cast<std::uint32_t>(share);
    slots -= share;
    total -= counts[symbol];
  }
  return frequencies;
}

void append_frequencies(std::string& out, const Counts& frequencies) {
  for (std::size_t symbol = 0, sum = 0; sum < slot_count; sum += frequencies[symbol++]) {
    append_varint(out, frequencies[symbol]);
    if (frequencies[symbol] > 0) continue;
    const std::size_t first = symbol;
    while (frequencies[symbol + 1] == 0) ++symbol;
    append_varint(out, symbol - first);
  }
}

Counts take_frequencies(Fields& fields, std::size_t symbols) {
  Counts frequencies{};
  for (std::size_t symbol = 0, sum = 0; sum < slot_count; ++symbol) {
    require(symbol < symbols, "a table has too many symbols");
    frequencies[symbol] = static_cast<std::uint32_t>(fields.varint(slot_count - sum));
    sum += frequencies[symbol];
    if (frequencies[symbol] == 0) symbol += fields.varint(symbol_count);
  }
  return frequencies;
}

Bytes take_stack(Fields& fields) {
  const Bytes stack = fields.sized();
  require(stack.size() >= 4 * lanes && stack.size() % 2 == 0, "a stack has the wrong size");
  return stack;
}

}  // namespace ckpt::coder
