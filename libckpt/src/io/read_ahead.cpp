#include "io/read_ahead.h"

#include "model/origin.h"
#include "support/bytes.h"

namespace ckpt {
namespace {

KeepsTensorsApart::Part part_within(const Storage& storage, std::uint64_t offset, std::uint64_t count) {
  const Origin origin = origin_of(storage);
  const auto* apart = dynamic_cast<const KeepsTensorsApart*>(origin.storage);
  if (!apart) return {count, false};
  const auto [size, is_tensor] = apart->part_at(origin.offset + offset);
  return {std::min(size, count), is_tensor};
}

}  // namespace

std::uint64_t cheap_bytes_at(const Storage& storage, std::uint64_t offset, std::uint64_t count) {
  return part_within(storage, offset, count).size;
}

std::string peek(const Storage& storage, std::uint64_t offset, std::uint64_t count) {
  std::string bytes(std::min(count, storage.size() - std::min(offset, storage.size())), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const auto [size, is_tensor] = part_within(storage, offset + done, bytes.size() - done);
    if (!is_tensor) storage.read(offset + done, writable_bytes(bytes).subspan(done, size));
    done += size;
  }
  return bytes;
}

}  // namespace ckpt
