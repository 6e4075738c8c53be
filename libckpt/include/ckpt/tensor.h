#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

/// PyTorch's element types, under PyTorch's names. New ones are added at the end.
enum class DType : std::uint8_t {
  float64,
  float32,
  float16,
  bfloat16,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  float4_e2m1fn_x2,
  complex128,
  complex64,
  complex32,
  int64,
  int32,
  int16,
  int8,
  uint64,
  uint32,
  uint16,
  uint8,
  boolean,
  qint32,
  qint8,
  quint8,
  quint4x2,
  quint2x4,
  bits16,
  bits8,
  bits4x2,
  bits2x4,
  bits1x8,
};

std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
/// Bytes per element. The packed types count a byte as one element.
std::size_t size_of(DType dtype);
/// True of the real floating types that hold one value per element.
bool is_floating(DType dtype);
bool is_complex(DType dtype);
bool is_quantized(DType dtype);

/// A lazy, immutable source of little-endian bytes. Any thread may read it.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual std::uint64_t size() const = 0;
  /// Fills `out` with the bytes from `offset` on. The range must lie inside the storage.
  virtual void read(std::uint64_t offset, std::span<std::byte> out) const = 0;
  /// What it takes up in its file, which compression and encoding make differ from size().
  virtual std::uint64_t stored_size() const { return size(); }
  /// The CRC-32 that the file declares for these bytes.
  virtual std::optional<std::uint32_t> declared_checksum() const { return std::nullopt; }
  /// Throws ChecksumMismatch if the bytes behind this storage are damaged. Reads only what is unread.
  virtual void verify() const {}
};

using StoragePtr = std::shared_ptr<const Storage>;

/// A storage that owns its bytes.
StoragePtr make_storage(std::string bytes);
/// A storage over memory that `owner` keeps alive and nobody changes.
StoragePtr make_storage(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

using Shape = std::vector<std::int64_t>;

/// A view of a storage. Strides and offset count elements. Tensors on one storage are tied.
struct Tensor {
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  StoragePtr storage;
  /// PyTorch's lazy conjugation and negation: the values differ from the stored ones in sign.
  bool conjugated = false;
  bool negated = false;

  std::uint64_t element_count() const;
  /// The size of the values, laid end to end.
  std::uint64_t byte_count() const;
  /// True if the values are the storage's bytes from `offset` on, in row-major order.
  bool is_contiguous() const;
  /// Fills `out` with the row-major values from element `first` on, whatever the strides.
  void read(std::uint64_t first, std::span<std::byte> out) const;
};

/// A row-major tensor at the start of `storage`. Throws if it does not fit.
Tensor make_tensor(DType dtype, Shape shape, StoragePtr storage);

/// The same values, lazily rounded to nearest even as PyTorch does, between fp64, fp32, fp16 and bf16.
/// The fp8 types can be widened.
Tensor cast(const Tensor& tensor, DType dtype);

}  // namespace ckpt
