#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ckpt/progress.h"
#include "ckpt/tensor.h"

namespace ckpt {

/// Of the row-major, little-endian values, in hexadecimal.
std::string sha256(const Tensor& tensor, Progress& progress);

/// A hash of a few kilobytes from the start, the middle and the end: enough to tell most tensors apart.
std::uint64_t sample_hash(const Tensor& tensor);
/// A fast hash of all the values.
std::uint64_t full_hash(const Tensor& tensor, Progress& progress);
/// The file's own checksum of the values, if the tensor is all of a storage that has one. Reads nothing.
std::optional<std::uint32_t> declared_checksum(const Tensor& tensor);

/// True if every element has the same bytes. Stops reading at the first that differs.
bool is_constant(const Tensor& tensor, Progress& progress);

}  // namespace ckpt
