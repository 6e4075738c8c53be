#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ckpt/value.h"

namespace ckpt {
struct QuantizationError;
}

namespace ckpt::ggml {

struct Batch;

/// One of ggml's quantized types, which store each run of `values` numbers of a row in `bytes` bytes.
struct BlockType {
  /// As a GGUF file numbers it.
  std::uint32_t id;
  /// As TensorRecord::encoding spells it.
  std::string_view name;
  std::size_t values;
  std::size_t bytes;
  /// Turns `count` blocks, at any alignment, into floats. Null for a type that ckpt cannot decode.
  void (*decode)(const std::byte* blocks, std::size_t count, float* out) = nullptr;
  /// The reverse, into blocks at an even address. Null for a type that ckpt does not write.
  QuantizationError (*encode)(Batch batch, std::byte* blocks) = nullptr;
};

// Both are null for a type that is not in the table.
const BlockType* block_type_numbered(std::uint32_t id);
const BlockType* block_type_named(std::string_view name);

/// The values of these blocks, lazily, as float32. Throws, naming the type, if it has no decoder.
StoragePtr decoded(StoragePtr blocks, const BlockType& type);

/// The same for a quantized tensor of a GGUF file, in its true shape.
Tensor decoded(const TensorRecord& record);

}  // namespace ckpt::ggml
