#pragma once

#include <cstddef>
#include <functional>

namespace ckpt {

/// How many items of a pipeline are under way at most. Item `n` may use buffer `n % pipeline_slots()`.
std::size_t pipeline_slots();

/// Calls `work(0)` to `work(count - 1)` on several cores, and after each `finish`, one at a time and in
/// order. The first exception stops the rest and is rethrown.
void run_pipeline(std::size_t count, const std::function<void(std::size_t)>& work,
                  const std::function<void(std::size_t)>& finish);

}  // namespace ckpt
