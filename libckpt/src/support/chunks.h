#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace ckpt {

/// What is read and converted at a time: a few such blocks fit a core's second-level cache.
inline constexpr std::size_t block_bytes = std::size_t{128} << 10;
/// What one thread takes on at a time.
inline constexpr std::size_t chunk_bytes = std::size_t{4} << 20;

/// A run of bytes or elements of the `item`th tensor or storage of a job.
struct Chunk {
  std::size_t item;
  std::uint64_t first;
  std::uint64_t count;
};

/// Appends the chunks that cover `count` units of `unit_bytes` each.
inline void add_chunks(std::vector<Chunk>& chunks, std::size_t item, std::uint64_t count,
                       std::size_t unit_bytes = 1) {
  const std::uint64_t step = chunk_bytes / unit_bytes;
  for (std::uint64_t first = 0; first < count; first += step) {
    chunks.push_back({item, first, std::min(step, count - first)});
  }
}

/// Calls `visit(first, count)` for consecutive pieces of a range, of at most `step` each.
template <typename Visit>
void for_each_block(std::uint64_t first, std::uint64_t count, std::size_t step, Visit&& visit) {
  for (std::uint64_t done = 0; done < count; done += step) {
    visit(first + done, static_cast<std::size_t>(std::min<std::uint64_t>(step, count - done)));
  }
}

/// Borrows a buffer from this thread's pool, so that streaming allocates nothing.
class Scratch {
 public:
  static constexpr std::size_t capacity = 4 * block_bytes;

  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::span<std::byte> bytes(std::size_t count) const { return std::span(buffer_->bytes).first(count); }
  template <typename Element>
  std::span<Element> as(std::size_t count) const {
    return {reinterpret_cast<Element*>(bytes(count * sizeof(Element)).data()), count};
  }

 private:
  struct alignas(64) Buffer {
    std::byte bytes[capacity];
  };
  static std::vector<std::unique_ptr<Buffer>>& pool();

  std::unique_ptr<Buffer> buffer_;
};

}  // namespace ckpt
