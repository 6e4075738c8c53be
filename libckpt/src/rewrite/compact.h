#pragma once

#include <cstdint>
#include <span>

#include "ckpt/value.h"
#include "model/regions.h"

namespace ckpt {

/// Moves the region's members to a storage that holds only what they reach. Views that overlapped still do.
void isolate(const Region& region, std::span<Tensor* const> tensors);

/// Isolates the regions of every storage that has unreachable bytes.
void compact(const Value& root);

/// The sizes of a checkpoint's tensor data.
struct DataSize {
  std::uint64_t stored = 0;
  std::uint64_t plain = 0;
  /// What would be left after compact().
  std::uint64_t reachable = 0;
};
DataSize data_size(const Value& root);

}  // namespace ckpt
