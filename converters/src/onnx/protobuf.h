#pragma once

// Protocol Buffers' wire format, read in place: https://protobuf.dev/programming-guides/encoding/

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "io/cursor.h"

namespace ckpt::protobuf {

enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

struct Field {
  std::uint64_t number = 0;
  Wire wire = Wire::varint;
  /// Where its payload lies, less any length before it.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// Of a varint.
  std::uint64_t value = 0;
};

std::uint64_t read_varint(Cursor& cursor);

class Reader {
 public:
  explicit Reader(const StoragePtr& file) : cursor_(file) {}

  /// The file as one message.
  Field whole() const { return {.wire = Wire::sized, .size = cursor_.source()->size()}; }

  /// Calls `visit(field)` for each field of a message, which may read any other meanwhile.
  template <typename Visit>
  void for_each_field(const Field& message, Visit visit) {
    expect_sized(message);
    for (std::uint64_t at = message.offset, end = at + message.size; at < end;) {
      const Field field = field_at(at, end);
      at = field.offset + field.size;
      visit(field);
    }
  }

  /// Throws once all that it has returned passes the limit.
  std::string text(const Field& field);
  /// The key and the value of an entry of a map of strings.
  std::array<std::string, 2> entry(const Field& message);
  StoragePtr bytes(const Field& field) const;
  /// Appends one element of a repeated field of integers, or all that it packs.
  void append_integers(const Field& field, std::vector<std::int64_t>& out, std::size_t most);

 private:
  static void expect_sized(const Field& field);
  Field field_at(std::uint64_t offset, std::uint64_t end);

  Cursor cursor_;
  std::uint64_t fields_ = 0;
  std::uint64_t text_bytes_ = 0;
};

/// The lowest `width` bytes of each of the `count` varints that `packed` consists of. The first read goes
/// through all of them.
StoragePtr unpack_varints(StoragePtr packed, std::uint64_t count, std::size_t width);

}  // namespace ckpt::protobuf
