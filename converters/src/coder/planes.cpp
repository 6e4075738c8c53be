#include "coder/planes.h"

#include "coder/byte_kernels.h"
#include "coder/frequencies.h"
#include "support/chunks.h"

namespace ckpt::coder {
namespace {

enum class Plane : std::uint8_t { stored, constant, coded };

/// These have 8 bits of exponent, which moving the sign to the other end makes one byte.
bool rotates(Element element) { return element == Element::bfloat16 || element == Element::float32; }

/// Most planes are mantissas, which a few pieces show to be not worth counting.
bool looks_random(Bytes plane) {
  constexpr std::size_t piece = 1024;
  constexpr std::size_t pieces = 4;
  if (plane.size() < 2 * piece * pieces) return false;
  std::array<std::byte, piece * pieces> sample{};
  for (std::size_t index = 0; index < pieces; ++index)
    std::memcpy(&sample[index * piece], &plane[plane.size() / pieces * index], piece);
  return entropy_bytes(count_bytes(sample)) > 0.97 * sample.size();
}

bool append_smaller_plane(std::string& out, Bytes plane) {
  if (looks_random(plane)) return false;
  const Counts counts = count_bytes(plane);
  if (counts[std::to_integer<std::size_t>(plane.front())] == plane.size()) {
    append(out, Plane::constant);
    append(out, plane.front());
    return true;
  }
  if (entropy_bytes(counts) + 4 * lanes >= static_cast<double>(plane.size())) return false;
  const Counts frequencies = normalized(counts);
  Counts codes{};
  fill_codes(frequencies, codes.data());
  const Scratch scratch;
  Stack stack{scratch.bytes(0).data(), 0, Scratch::capacity};
  std::string table;
  append_frequencies(table, frequencies);
  if (!encode_bytes(plane, codes.data(), stack) || table.size() + stack.size >= plane.size()) return false;
  append(out, Plane::coded);
  out += table;
  append_sized(out, scratch.bytes(stack.size));
  return true;
}

/// Its bytes are in `room`, unless they are stored as they are.
const std::byte* take_plane(Fields& fields, std::span<std::byte> room) {
  const auto kind = fields.fixed<Plane>();
  if (kind == Plane::stored) return fields.bytes(room.size()).data();
  if (kind == Plane::constant) {
    std::memset(room.data(), fields.fixed<std::uint8_t>(), room.size());
    return room.data();
  }
  require(kind == Plane::coded, "a plane is of no known kind");
  const Scratch scratch;
  std::uint32_t* slots = scratch.as<std::uint32_t>(slot_count).data();
  fill_slots(take_frequencies(fields, symbol_count), slots);
  require(decode_bytes(take_stack(fields), slots, room), "a plane does not decode");
  return room.data();
}

template <typename Visit>
void for_each_plane(Element element, Bytes values, const Visit& visit) {
  const std::size_t width = width_of(element);
  if (width == 1) return visit(values);
  const std::size_t count = values.size() / width;
  const Scratch scratch;
  const std::span<std::byte> planes = scratch.bytes(values.size());
  split_planes(values.data(), count, width, rotates(element), planes.data());
  for (std::size_t plane = 0; plane < width; ++plane) visit(planes.subspan(plane * count, count));
}

}  // namespace

void append_planes(std::string& out, Element element, Bytes values) {
  for_each_plane(element, values, [&](Bytes plane) {
    if (append_smaller_plane(out, plane)) return;
    append(out, Plane::stored);
    append_bytes(out, plane);
  });
}

void take_planes(Fields& fields, Element element, std::span<std::byte> out) {
  const std::size_t width = width_of(element);
  const std::size_t count = out.size() / width;
  const Scratch scratch;
  std::array<const std::byte*, 8> planes{};
  for (std::size_t plane = 0; plane < width; ++plane)
    planes[plane] = take_plane(fields, scratch.bytes(out.size()).subspan(plane * count, count));
  if (width == 1) {
    std::memcpy(out.data(), planes.front(), count);
  } else {
    join_planes(planes.data(), count, width, rotates(element), out.data());
  }
}

double share_in_planes(Element element, Bytes values) {
  double bytes = 0;
  for_each_plane(element, values, [&](Bytes plane) { bytes += entropy_bytes(count_bytes(plane)); });
  return bytes / static_cast<double>(values.size());
}

}  // namespace ckpt::coder
