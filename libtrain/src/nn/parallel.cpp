#include "nn/parallel.h"

#include <ATen/Parallel.h>

namespace ckpt::train {

void parallel_for_each(std::int64_t count, std::int64_t elements,
                       c10::function_ref<void(std::int64_t)> visit) {
  constexpr std::int64_t worth_a_thread = 1 << 14;
  at::parallel_for(0, count, worth_a_thread / std::max<std::int64_t>(elements, 1) + 1,
                   [&](std::int64_t first, std::int64_t end) {
                     for (std::int64_t index = first; index < end; ++index) visit(index);
                   });
}

}  // namespace ckpt::train
