#pragma once

// A tensor on PyTorch's meta device has a dtype and a shape, and no values.

#include "ckpt/tensor.h"

namespace ckpt {

/// A storage that takes up nothing in its file, and throws when it is read.
StoragePtr meta_storage(std::uint64_t size);
bool is_meta(const Storage& storage);
inline bool is_meta(const Tensor& tensor) { return is_meta(*tensor.storage); }

}  // namespace ckpt
