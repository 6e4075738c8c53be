#include "storage_image.h"

#include <sys/mman.h>

#include "ckpt/input_progress.h"
#include "support/chunks.h"
#include "support/parallel.h"

namespace ckpt::python {
namespace {

std::byte* allocate_aligned(std::uint64_t size) {
  constexpr std::size_t cache_line = 64;
  constexpr std::size_t huge_page = 2 << 20;
  const bool is_large = size >= 2 * huge_page;
  void* bytes = nullptr;
  if (::posix_memalign(&bytes, is_large ? huge_page : cache_line, std::max<std::uint64_t>(size, 1)) != 0)
    throw std::bad_alloc();
  // Faults of small pages would cost more than the reading.
  if (is_large) ::madvise(bytes, size, MADV_HUGEPAGE);
  return static_cast<std::byte*>(bytes);
}

}  // namespace

StorageImage::StorageImage(std::uint64_t size)
    : bytes_(allocate_aligned(size)), has_block_(size / block_bytes + 1) {}

void StorageImage::fill(const Storage& storage, Extent extent, Progress& progress) {
  const std::lock_guard lock(mutex_);
  std::vector<std::uint64_t> missing;
  for (std::uint64_t block = extent.begin / block_bytes; block * block_bytes < extent.end; ++block) {
    if (!has_block_[block]) missing.push_back(block);
  }
  constexpr std::size_t blocks_per_chunk = chunk_bytes / block_bytes;
  parallel_for((missing.size() + blocks_per_chunk - 1) / blocks_per_chunk, [&](std::size_t chunk) {
    const InputProgress downloads(progress);
    const auto rest = std::span(missing).subspan(chunk * blocks_per_chunk);
    for (const std::uint64_t block : rest.first(std::min(rest.size(), blocks_per_chunk))) {
      const std::uint64_t offset = block * block_bytes;
      const std::size_t size = std::min<std::uint64_t>(block_bytes, storage.size() - offset);
      storage.read(offset, {data() + offset, size});
      progress.advance(size);
    }
  });
  storage.verify();
  for (const std::uint64_t block : missing) has_block_[block] = true;
}

}  // namespace ckpt::python
