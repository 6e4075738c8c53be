#pragma once

#include <cstdint>
#include <string>

#include "ckpt/rewrite.h"
#include "rewrite/compact.h"
#include "support/limits.h"

namespace ckpt {

/// Credits each step of a rewrite with the tensor bytes that it saves.
class Tally {
 public:
  /// With `compacting`, bytes count as saved once nothing reaches them, and finish() drops them.
  Tally(Rewrite& draft, bool compacting) : draft_(draft), compacting_(compacting) {
    const DataSize size = data_size(draft.checkpoint.root);
    bytes_ = draft.data_bytes.value_or(size.stored);
    record("compression", size.plain);
    if (compacting) record("unreachable", size.reachable);
  }

  /// Credits `code` with whatever has changed since the last call.
  void record(std::string code) {
    const DataSize size = data_size(draft_.checkpoint.root);
    record(std::move(code), compacting_ ? size.reachable : size.plain);
  }

  void finish() const {
    if (compacting_) compact(draft_.checkpoint.root);
  }

 private:
  void record(std::string code, std::uint64_t bytes) {
    if (bytes != bytes_) draft_.steps.push_back({std::move(code), growth(bytes, bytes_)});
    draft_.data_bytes = bytes_ = bytes;
  }

  Rewrite& draft_;
  bool compacting_;
  std::uint64_t bytes_ = 0;
};

}  // namespace ckpt
