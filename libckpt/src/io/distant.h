#pragma once

// Where each read is a round trip, a reader must not visit every tensor just to open the file.

#include <cstdint>
#include <functional>

#include "model/origin.h"

namespace ckpt {

/// A storage whose bytes come over a network.
class DistantStorage : public Storage {};

inline bool is_distant(const Storage& storage) {
  return dynamic_cast<const DistantStorage*>(origin_of(storage).storage) != nullptr;
}

/// Stands for what `open` returns, and calls it when the bytes or their origin are first needed.
StoragePtr opened_on_need(std::uint64_t size, std::uint64_t stored_size, std::function<StoragePtr()> open);

}  // namespace ckpt
