#include "hdf5/chunk_grid.h"

#include <libdeflate.h>

#include <memory>

#include "support/bytes.h"

namespace ckpt::hdf5 {

std::string compress_chunk(const Tensor& tensor, const ChunkGrid& grid, std::uint64_t index, int level) {
  const std::size_t size = size_of(tensor.dtype);
  const auto [first, count] = grid.range(index);
  std::string plain(grid.capacity() * size, '\0');
  tensor.read(first, writable_bytes(plain).first(count * size));
  std::string shuffled(plain.size(), '\0');
  for (std::size_t place = 0, to = 0; place < size; ++place) {
    for (std::size_t from = place; from < plain.size(); from += size) shuffled[to++] = plain[from];
  }
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  plain.resize(libdeflate_zlib_compress_bound(compressor.get(), shuffled.size()));
  plain.resize(libdeflate_zlib_compress(compressor.get(), shuffled.data(), shuffled.size(), plain.data(),
                                        plain.size()));
  return plain;
}

}  // namespace ckpt::hdf5
