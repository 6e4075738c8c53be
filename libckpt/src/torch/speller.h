#pragma once

#include <vector>

#include "ckpt/value.h"

namespace ckpt {

/// A pickle in PyTorch's dialect, and the storages that it refers to by their positions.
struct TorchPickle {
  StoragePtr bytes;
  std::vector<StoragePtr> storages;
};

/// Spells each tensor as the calls that rebuild it in PyTorch today.
TorchPickle pickle_for_torch(const Value& root);

}  // namespace ckpt
