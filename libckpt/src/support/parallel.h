#pragma once

#include <cstddef>
#include <functional>

namespace ckpt {

/// Calls `work(0)` to `work(count - 1)` on all cores, starting them in that order, so that files are read
/// and written front to back. The first exception stops the rest and is rethrown.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace ckpt
