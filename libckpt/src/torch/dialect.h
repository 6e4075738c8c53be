#pragma once

#include <map>
#include <memory>
#include <string>

#include "model/numpy.h"
#include "model/origin.h"
#include "pickle/unpickler.h"
#include "support/flat_map.h"

namespace ckpt {

/// A storage that a pickle has declared. Its container supplies the bytes afterwards, unless they were cut
/// off.
class DeclaredStorage final : public PassThrough {
 public:
  DeclaredStorage(DType dtype, std::uint64_t size) : dtype_(dtype), size_(size) {}

  DType dtype() const { return dtype_; }
  bool is_lost() const { return bytes_ == nullptr; }
  void supply(StoragePtr bytes) { bytes_ = std::move(bytes); }
  const StoragePtr& supplied() const { return bytes_; }

  std::uint64_t size() const override { return size_; }
  std::uint64_t stored_size() const override { return bytes_ ? bytes_->stored_size() : 0; }
  std::optional<std::uint32_t> declared_checksum() const override {
    return bytes_ ? bytes_->declared_checksum() : std::nullopt;
  }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { bytes().read(offset, out); }
  void verify() const override { bytes().verify(); }
  Origin passed_on() const override { return {bytes_.get()}; }

 private:
  const Storage& bytes() const {
    if (is_lost()) throw Truncated("truncated: a tensor's bytes are missing");
    return *bytes_;
  }

  DType dtype_;
  std::uint64_t size_;
  StoragePtr bytes_;
};

/// Turns the calls with which PyTorch, of any age, and NumPy rebuild their arrays into tensors.
class TorchDialect : public PickleDialect {
 public:
  /// NumPy arrays lie inside the pickle, so they shrink by `compression` (stored size over size) with it.
  explicit TorchDialect(long double compression = 1) : compression_(compression) {}

  Value resolve(const Value& id) override;
  std::optional<Value> evaluate(const Object& call) override;
  std::optional<Value> finish(const Value& target, const Value& state) override;

  /// By their keys in the container.
  const FlatMap<std::string, std::shared_ptr<DeclaredStorage>>& storages() const { return storages_; }

 protected:
  /// Null for a pickled dtype whose arrays stay inert.
  virtual std::optional<NumpyType> array_type(const Value& dtype) const { return numpy_type(dtype); }

 private:
  /// Null unless `bytes` is a string.
  StoragePtr numpy_storage(const Value& bytes, std::uint64_t size);
  std::optional<Value> numpy_array(const Value& rebuilder, const Value& dtype, const Value& shape,
                                   bool column_major, const Value& bytes);

  long double compression_;
  FlatMap<std::string, std::shared_ptr<DeclaredStorage>> storages_;
  std::map<const void*, StoragePtr> numpy_storages_;  // by the string that holds the bytes
};

/// The dtype of a class such as `torch.FloatStorage`.
DType storage_dtype(const Value& storage_class);

/// A storage as Python sees it: `count` elements from `offset` on.
Value bare_storage(StoragePtr bytes, DType dtype, std::int64_t offset, std::int64_t count,
                   const Value& device);

/// A tensor on such a storage.
TensorRecord view_on(const Value& storage, std::int64_t offset, Shape shape, Shape strides,
                     std::optional<DType> dtype = std::nullopt);

std::int64_t required_integer(const Value& value);
/// From a tuple, a list or a `torch.Size`.
Shape shape_from(const Value& value);

}  // namespace ckpt
