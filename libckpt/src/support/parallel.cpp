#include "support/parallel.h"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>

namespace ckpt {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work) {
  if (count <= 1) {
    if (count == 1) work(0);
    return;
  }
  // Past this, memory bandwidth is the limit, and more threads only add buffers.
  constexpr std::size_t most_workers = 32;
  const auto cores = static_cast<std::size_t>(tbb::this_task_arena::max_concurrency());
  // So many pieces are mostly tiny, and neighbours share what one thread has read.
  const std::size_t batch = std::clamp<std::size_t>(count / 1024, 1, 32);
  std::atomic<std::size_t> next = 0;
  const auto worker = [&](std::size_t) {
    try {
      for (std::size_t first = next.fetch_add(batch); first < count; first = next.fetch_add(batch)) {
        for (std::size_t index = first; index < std::min(count, first + batch); ++index) work(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  tbb::parallel_for(std::size_t{0}, std::min({count, cores, most_workers}), worker,
                    tbb::simple_partitioner());
}

}  // namespace ckpt
