#pragma once

#include <cstdint>
#include <memory>

#include "ckpt/tensor.h"
#include "hdf5/sandbox.h"

namespace ckpt::hdf5 {

/// Asks for the stored bytes of a dataset's elements, in row-major order.
struct ReadRequest {
  std::uint64_t dataset;
  std::uint64_t first;
  std::uint64_t count;
};

/// Answers a ReadRequest, or an empty request with a pickle of (groups, metadata, what was skipped).
/// A dataset appears in it as the persistent id (number, dtype, is big-endian, shape, offset, stored size),
/// whose offset is None unless the values lie in the file as they are.
std::unique_ptr<Service> serve_file(StoragePtr file);

}  // namespace ckpt::hdf5
