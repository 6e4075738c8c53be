#include "model/storages.h"

#include <algorithm>

#include "model/meta.h"
#include "model/origin.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/chunks.h"
#include "support/limits.h"

namespace ckpt {
namespace {

class MemoryStorage final : public Storage {
 public:
  MemoryStorage(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  std::uint64_t size() const override { return bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::ranges::copy(bytes_.subspan(offset, out.size()), out.begin());
  }

 private:
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

class SliceStorage final : public PassThrough {
 public:
  SliceStorage(StoragePtr whole, std::uint64_t offset, std::uint64_t size, std::uint64_t stored_size)
      : whole_(std::move(whole)), offset_(offset), size_(size), stored_size_(stored_size) {
    if (checked_add(offset, size) > whole_->size()) throw Error("a view lies outside its storage");
  }

  std::uint64_t size() const override { return size_; }
  std::uint64_t stored_size() const override { return stored_size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    whole_->read(offset_ + offset, out);
  }
  void verify() const override { whole_->verify(); }
  Origin passed_on() const override { return {whole_.get(), offset_}; }

 private:
  StoragePtr whole_;
  std::uint64_t offset_;
  std::uint64_t size_;
  std::uint64_t stored_size_;
};

class GatheredStorage final : public ElementStorage {
 public:
  explicit GatheredStorage(const Tensor& tensor)
      : ElementStorage(tensor.element_count(), size_of(tensor.dtype)), tensor_(tensor) {}

  void verify() const override { tensor_.storage->verify(); }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    tensor_.read(first, out);
  }

  Tensor tensor_;
};

class SwappedStorage final : public ElementStorage {
 public:
  SwappedStorage(StoragePtr source, std::size_t width)
      : ElementStorage(source->size() / width, width), source_(std::move(source)), width_(width) {}

  std::uint64_t stored_size() const override { return source_->stored_size(); }
  void verify() const override { source_->verify(); }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    source_->read(first * width_, out);
    for (std::size_t at = 0; at < out.size(); at += width_) std::ranges::reverse(out.subspan(at, width_));
  }

  StoragePtr source_;
  std::size_t width_;
};

class ConcatenatedStorage final : public Storage {
 public:
  ConcatenatedStorage(std::vector<StoragePtr> parts, std::uint64_t rows)
      : parts_(std::move(parts)), rows_(rows) {
    for (const StoragePtr& part : parts_) {
      starts_.push_back(checked_add(starts_.back(), part->size() / rows_));
      stored_size_ += part->stored_size();
    }
    size_ = checked_multiply(starts_.back(), rows_);
  }

  std::uint64_t size() const override { return size_; }
  std::uint64_t stored_size() const override { return stored_size_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const std::uint64_t row = offset / starts_.back();
      const std::uint64_t column = offset % starts_.back();
      const auto part =
          static_cast<std::size_t>(std::ranges::upper_bound(starts_, column) - starts_.begin() - 1);
      const std::size_t count = std::min<std::uint64_t>(out.size(), starts_[part + 1] - column);
      parts_[part]->read(row * (starts_[part + 1] - starts_[part]) + column - starts_[part],
                         out.first(count));
      offset += count;
      out = out.subspan(count);
    }
  }

  void verify() const override {
    for (const StoragePtr& part : parts_) part->verify();
  }

 private:
  std::vector<StoragePtr> parts_;
  std::uint64_t rows_;
  std::vector<std::uint64_t> starts_ = {0};  // within a row
  std::uint64_t size_ = 0;
  std::uint64_t stored_size_ = 0;
};

}  // namespace

ElementStorage::ElementStorage(std::uint64_t element_count, std::size_t element_size)
    : size_(checked_multiply(element_count, element_size)), element_size_(element_size) {}

void ElementStorage::read(std::uint64_t offset, std::span<std::byte> out) const {
  if ((offset | out.size() | reinterpret_cast<std::uintptr_t>(out.data())) % element_size_ == 0) {
    read_elements(offset / element_size_, out);
    return;
  }
  const Scratch scratch;
  for_each_block(0, out.size(), block_bytes, [&](std::uint64_t done, std::size_t count) {
    const std::size_t skip = (offset + done) % element_size_;
    const auto whole = scratch.bytes((skip + count + element_size_ - 1) / element_size_ * element_size_);
    read_elements((offset + done) / element_size_, whole);
    std::ranges::copy(whole.subspan(skip, count), out.subspan(done).begin());
  });
}

StoragePtr make_storage(std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return make_storage(as_bytes(std::span(*owner)), owner);
}

StoragePtr make_storage(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  return std::make_shared<MemoryStorage>(bytes, std::move(owner));
}

StoragePtr slice(const StoragePtr& whole, std::uint64_t offset, std::uint64_t size) {
  if (offset == 0 && size == whole->size()) return whole;
  if (is_meta(*whole)) return meta_storage(size);
  return std::make_shared<SliceStorage>(whole, offset, size, size);
}

StoragePtr embedded(const StoragePtr& whole, std::uint64_t offset, std::uint64_t size) {
  const long double share = size == 0 ? 0 : static_cast<long double>(whole->stored_size()) / whole->size();
  return std::make_shared<SliceStorage>(whole, offset, size, static_cast<std::uint64_t>(size * share));
}

StoragePtr values_of(const Tensor& tensor) {
  if (tensor.is_contiguous()) return slice(tensor.storage, extent_of(tensor).begin, tensor.byte_count());
  if (is_meta(tensor)) return meta_storage(tensor.byte_count());
  check_expansion(tensor);
  return std::make_shared<GatheredStorage>(tensor);
}

StoragePtr concatenate(std::vector<StoragePtr> parts, std::uint64_t rows) {
  if (parts.size() == 1) return parts.front();
  return std::make_shared<ConcatenatedStorage>(std::move(parts), rows);
}

StoragePtr zeros(std::uint64_t size) {
  return values_of(
      {DType::uint8, {static_cast<std::int64_t>(size)}, {0}, 0, make_storage(std::string(1, '\0'))});
}

Tensor as_real(const Tensor& tensor) {
  if (!is_complex(tensor.dtype)) return tensor;
  const DType part = tensor.dtype == DType::complex128  ? DType::float64
                     : tensor.dtype == DType::complex64 ? DType::float32
                                                        : DType::float16;
  return make_tensor(part, {static_cast<std::int64_t>(2 * tensor.element_count())}, values_of(tensor));
}

StoragePtr byte_swapped(StoragePtr storage, std::size_t width) {
  if (width == 1) return storage;
  return std::make_shared<SwappedStorage>(std::move(storage), width);
}

StoragePtr stored_as(StoragePtr storage, std::uint64_t stored_size) {
  const std::uint64_t size = storage->size();
  return std::make_shared<SliceStorage>(std::move(storage), 0, size, stored_size);
}

std::string read_bytes(const Storage& storage, std::uint64_t offset, std::uint64_t count) {
  if (checked_add(offset, count) > storage.size()) throw Truncated("truncated: it ends inside a header");
  std::string bytes(count, '\0');
  storage.read(offset, writable_bytes(bytes));
  return bytes;
}

}  // namespace ckpt
