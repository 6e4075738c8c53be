#pragma once

// The chunks that were last read in part, of all packs together, since readers take less than a chunk at a
// time.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace ckpt::packs {

struct ChunkKey {
  /// Tells each pack that was ever opened from every other.
  std::uint64_t pack;
  std::uint64_t chunk;

  auto operator<=>(const ChunkKey&) const = default;
};

using ChunkBytes = std::shared_ptr<const std::byte[]>;

/// Calls `decode` to fill the chunk's `size` bytes, unless they are at hand. Any thread may call it.
ChunkBytes cached_chunk(ChunkKey key, std::size_t size,
                        const std::function<void(std::span<std::byte>)>& decode);

}  // namespace ckpt::packs
