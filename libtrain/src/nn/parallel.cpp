#include "nn/parallel.h"

#include <ATen/Parallel.h>

#include <atomic>

namespace ckpt::train {

std::int64_t available_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void parallel_for_each(std::int64_t count, std::int64_t elements,
                       c10::function_ref<void(std::int64_t)> visit) {
  constexpr std::int64_t worth_a_thread = 1 << 14;
  at::parallel_for(0, count, worth_a_thread / std::max<std::int64_t>(elements, 1) + 1,
                   [&](std::int64_t first, std::int64_t end) {
                     for (std::int64_t index = first; index < end; ++index) visit(index);
                   });
}

void run_side_by_side(std::int64_t count, c10::function_ref<void(std::int64_t)> task) {
  std::atomic<std::int64_t> next = 0;
  at::parallel_for(0, std::min(count, available_threads()), 1, [&](std::int64_t, std::int64_t) {
    try {
      for (std::int64_t index = next++; index < count; index = next++) task(index);
    } catch (...) {
      next = count;
      throw;
    }
  });
}

}  // namespace ckpt::train
