#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// A storage that computes whole elements. It serves reads that cut through one.
class ElementStorage : public Storage {
 public:
  ElementStorage(std::uint64_t element_count, std::size_t element_size);

  std::uint64_t size() const final { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const final;

 private:
  /// `out` is aligned to the element size.
  virtual void read_elements(std::uint64_t first, std::span<std::byte> out) const = 0;

  std::uint64_t size_;
  std::size_t element_size_;
};

/// A range of `whole`.
StoragePtr slice(const StoragePtr& whole, std::uint64_t offset, std::uint64_t size);
/// A range of `whole` that is in a file in its own right, and takes its share of the stored size.
StoragePtr embedded(const StoragePtr& whole, std::uint64_t offset, std::uint64_t size);
/// The tensor's values in row-major order.
StoragePtr values_of(const Tensor& tensor);
/// The parts side by side, each being a matrix of `rows` rows. With one row, they follow one another.
StoragePtr concatenate(std::vector<StoragePtr> parts, std::uint64_t rows = 1);
/// `size` bytes of zero.
StoragePtr zeros(std::uint64_t size);
/// Big-endian numbers of `width` bytes, made little-endian.
StoragePtr byte_swapped(StoragePtr storage, std::size_t width);
/// The same bytes, counted as `stored_size` bytes of their file.
StoragePtr stored_as(StoragePtr storage, std::uint64_t stored_size);

/// A complex tensor as one row of real and imaginary parts. Any other as it is.
Tensor as_real(const Tensor& tensor);

std::string read_bytes(const Storage& storage, std::uint64_t offset, std::uint64_t count);
inline std::string read_all(const Storage& storage) { return read_bytes(storage, 0, storage.size()); }

}  // namespace ckpt
