#include "pack/references.h"

#include "model/storages.h"
#include "support/chunks.h"

namespace ckpt::packs {

void Reference::read(Element to, std::uint64_t first, std::span<std::byte> out) const {
  const std::size_t width = width_of(element);
  const std::uint64_t total = values->size() / width;
  const std::size_t count =
      std::min<std::uint64_t>(out.size() / width_of(to), total - std::min(total, first));
  const Scratch scratch;
  for_each_block(0, count, coder::chunk_size / width, [&](std::uint64_t done, std::size_t some) {
    const std::span<std::byte> block = element == to ? out.first(some * width) : scratch.bytes(some * width);
    values->read((first + done) * width, block);
    if (element != to) coder::convert(element, block, to, &out[done * width_of(to)]);
  });
  const std::span<std::byte> beyond = out.subspan(count * width_of(to));
  std::memset(beyond.data(), 0, beyond.size());
}

Reference reference_in(const StoragePtr& base_file, const BaseRange& range) {
  return {slice(base_file, range.offset, range.count * width_of(range.element)), range.element};
}

void encode_range(Element element, const Storage& values, const Reference& reference, std::uint64_t offset,
                  std::span<std::byte> room, std::string& out) {
  values.read(offset, room);
  const Scratch scratch;
  const std::span<std::byte> expected = scratch.bytes(reference.values ? room.size() : 0);
  if (reference.values) reference.read(element, offset / width_of(element), expected);
  coder::encode_chunk(element, room, expected, out);
}

}  // namespace ckpt::packs
