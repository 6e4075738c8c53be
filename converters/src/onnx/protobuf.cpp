#include "onnx/protobuf.h"

#include <fmt/format.h>

#include <mutex>

#include "ckpt/text.h"
#include "model/storages.h"
#include "support/limits.h"

namespace ckpt::protobuf {
namespace {

[[noreturn]] void refuse_count() {
  throw Error("a tensor has another number of values than its shape needs; the file is damaged");
}

class VarintStorage final : public ElementStorage {
 public:
  VarintStorage(StoragePtr packed, std::uint64_t count, std::size_t width)
      : ElementStorage(count, width), packed_(std::move(packed)), count_(count), width_(width) {}

  std::uint64_t stored_size() const override { return packed_->stored_size(); }
  void verify() const override { packed_->verify(); }

 private:
  static constexpr std::uint64_t spacing = 16 << 10;

  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    if (out.empty()) return;
    Cursor cursor(packed_, landmarks()[first / spacing]);
    for (std::uint64_t skipped = 0; skipped < first % spacing; ++skipped) read_varint(cursor);
    for (std::size_t at = 0; at < out.size(); at += width_) {
      const std::uint64_t value = read_varint(cursor);
      std::memcpy(&out[at], &value, width_);
    }
  }

  /// Where each run of `spacing` values starts.
  const std::vector<std::uint64_t>& landmarks() const {
    const std::lock_guard lock(mutex_);
    if (!landmarks_.empty()) return landmarks_;
    std::vector<std::uint64_t> found;
    Cursor cursor(packed_);
    for (std::uint64_t index = 0; index < count_; ++index) {
      if (cursor.remaining() == 0) refuse_count();
      if (index % spacing == 0) found.push_back(cursor.position());
      read_varint(cursor);
    }
    if (cursor.remaining() > 0) refuse_count();
    return landmarks_ = std::move(found);
  }

  StoragePtr packed_;
  std::uint64_t count_;
  std::size_t width_;
  mutable std::mutex mutex_;
  mutable std::vector<std::uint64_t> landmarks_;
};

}  // namespace

std::uint64_t read_varint(Cursor& cursor) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = cursor.read<std::uint8_t>();
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Error("a number is longer than 64 bits; the file is damaged");
}

void Reader::expect_sized(const Field& field) {
  if (field.wire != Wire::sized)
    throw Error(fmt::format("the field at byte {} is of the wrong type; the file is damaged", field.offset));
}

Field Reader::field_at(std::uint64_t offset, std::uint64_t end) {
  if (++fields_ > max_pickle_values) throw Error("it holds more fields than the limit of 20 million");
  const auto damaged = [&] {
    return Error(fmt::format("byte {} starts no field; the file is damaged", offset));
  };
  cursor_.seek(offset);
  const std::uint64_t tag = read_varint(cursor_);
  Field field{tag >> 3, static_cast<Wire>(tag & 7), cursor_.position()};
  if (field.wire == Wire::varint) {
    field.value = read_varint(cursor_);
    field.size = cursor_.position() - field.offset;
  } else if (field.wire == Wire::sized) {
    field.size = read_varint(cursor_);
    field.offset = cursor_.position();
  } else if (field.wire == Wire::fixed32 || field.wire == Wire::fixed64) {
    field.size = field.wire == Wire::fixed32 ? 4 : 8;
  } else {
    throw damaged();
  }
  const std::uint64_t stop = checked_add(field.offset, field.size);
  if (stop > end && end == cursor_.source()->size()) {
    throw Truncated(
        fmt::format("truncated: {} of at least {} are there", format_count(end), format_count(stop, "byte")),
        Hint{"copy it again"});
  }
  if (stop > end || field.number == 0) throw damaged();
  return field;
}

std::string Reader::text(const Field& field) {
  text_bytes_ += field.size;
  if (text_bytes_ > max_path_bytes) throw Error("its names and attributes together pass the limit of 500 MB");
  cursor_.seek(field.offset);
  return cursor_.read_string(field.size);
}

std::array<std::string, 2> Reader::entry(const Field& message) {
  std::array<std::string, 2> parts;
  for_each_field(message, [&](const Field& field) {
    if (field.number <= parts.size()) parts[field.number - 1] = text(field);
  });
  return parts;
}

StoragePtr Reader::bytes(const Field& field) const {
  return embedded(cursor_.source(), field.offset, field.size);
}

void Reader::append_integers(const Field& field, std::vector<std::int64_t>& out, std::size_t most) {
  cursor_.seek(field.offset);
  while (cursor_.position() < field.offset + field.size && out.size() < most)
    out.push_back(static_cast<std::int64_t>(read_varint(cursor_)));
}

StoragePtr unpack_varints(StoragePtr packed, std::uint64_t count, std::size_t width) {
  constexpr std::uint64_t longest = 10;
  if (count > packed->size() || packed->size() > longest * count) refuse_count();
  return std::make_shared<VarintStorage>(std::move(packed), count, width);
}

}  // namespace ckpt::protobuf
