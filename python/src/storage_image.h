#pragma once

#include <cstdlib>
#include <memory>
#include <mutex>
#include <vector>

#include "ckpt/progress.h"
#include "model/views.h"

namespace ckpt::python {

/// A storage's bytes in memory, where its views overlap as they do in the file. Only the blocks that were
/// asked for are read, and only their pages take up memory. It does not keep the file open.
class StorageImage {
 public:
  explicit StorageImage(std::uint64_t size);

  std::byte* data() const { return bytes_.get(); }
  /// Reads what is missing of `extent`, and checks the storage's checksum. Any thread may call it.
  void fill(const Storage& storage, Extent extent, Progress& progress);

 private:
  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };

  std::unique_ptr<std::byte, Free> bytes_;
  std::mutex mutex_;
  std::vector<bool> has_block_;
};

}  // namespace ckpt::python
