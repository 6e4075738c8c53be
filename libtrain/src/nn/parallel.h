#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace ckpt::train {

/// Calls `visit` with each index below `count`, on LibTorch's threads if there is enough to share out.
/// `elements` is about how many numbers each call works through.
void parallel_for_each(std::int64_t count, std::int64_t elements,
                       c10::function_ref<void(std::int64_t)> visit);

}  // namespace ckpt::train
