#include "pack/hashes.h"

#include <fmt/ranges.h>
#include <xxhash.h>

#include "support/chunks.h"
#include "support/crc32.h"

namespace ckpt::packs {

std::string hexadecimal(const Hash& hash) { return fmt::format("{:02x}", fmt::join(hash, "")); }

std::uint32_t crc_of(Bytes bytes) {
  Crc32 crc;
  crc.add(bytes);
  return crc.value;
}

Hasher::Hasher() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Hasher::add(Bytes bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  position_ += bytes.size();
}

void Hasher::add_up_to(const Storage& file, std::uint64_t end, Progress& progress) {
  const Scratch scratch;
  for_each_block(position_, end - position_, block_bytes, [&](std::uint64_t first, std::size_t count) {
    file.read(first, scratch.bytes(count));
    add(scratch.bytes(count));
    progress.advance(count);
  });
}

Hash Hasher::finish() const {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_.get()));
  return std::to_array(canonical.digest);
}

Hash hash_of(const Storage& file, Progress& progress) {
  Hasher hasher;
  hasher.add_up_to(file, file.size(), progress);
  return hasher.finish();
}

std::uint32_t fingerprint_of(const Storage& bytes) {
  constexpr std::uint64_t pieces = 8;
  std::array<std::byte, 512> buffer{};
  Crc32 crc;
  for (std::uint64_t index = 0; index < pieces; ++index) {
    const std::uint64_t start = bytes.size() / pieces * index;
    const auto piece = std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), bytes.size() - start));
    bytes.read(start, piece);
    crc.add(piece);
  }
  return crc.value;
}

}  // namespace ckpt::packs
