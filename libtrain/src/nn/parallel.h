#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace ckpt::train {

/// LibTorch's threads, or 1 inside a call of parallel_for_each that has taken them.
std::int64_t available_threads();

/// Calls `visit` with each index below `count`, on LibTorch's threads if there is enough to share out.
/// `elements` is about how many numbers each call works through.
void parallel_for_each(std::int64_t count, std::int64_t elements,
                       c10::function_ref<void(std::int64_t)> visit);

/// The same for long tasks of unequal length: a thread takes the next when it is free.
void run_side_by_side(std::int64_t count, c10::function_ref<void(std::int64_t)> task);

}  // namespace ckpt::train
