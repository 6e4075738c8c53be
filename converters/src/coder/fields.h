#pragma once

// The numbers and strings that a pack's chunks and its index are made of.

#include <string>
#include <string_view>

#include "ckpt/error.h"
#include "support/bytes.h"
#include "support/limits.h"

namespace ckpt::coder {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return as_bytes(std::span(text)); }

inline void append_bytes(std::string& out, Bytes bytes) {
  out.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

inline void append_varint(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

inline void append_sized(std::string& out, Bytes bytes) {
  append_varint(out, bytes.size());
  append_bytes(out, bytes);
}

/// For what breaks the format's rules although its checksum is right.
inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Error(std::string("it is no valid pack: ") + otherwise);
}

/// Takes fields off the front of some bytes.
class Fields {
 public:
  explicit Fields(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }

  Bytes bytes(std::uint64_t count) {
    require(count <= rest_.size(), "a field runs past the end of its part");
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  template <typename Number>
  Number fixed() {
    return load<Number>(bytes(sizeof(Number)).data());
  }

  std::uint64_t varint(std::uint64_t most = max_size) {
    std::uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      require(shift < 63, "a number is too long");
      const auto byte = fixed<std::uint8_t>();
      number |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) break;
    }
    require(number <= most, "a number is past its limit");
    return number;
  }

  Bytes sized(std::uint64_t most = max_size) { return bytes(varint(most)); }

  void finish() const { require(rest_.empty(), "a part goes on after its last field"); }

 private:
  Bytes rest_;
};

}  // namespace ckpt::coder
