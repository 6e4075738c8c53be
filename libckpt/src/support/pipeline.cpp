#include "support/pipeline.h"

#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>

namespace ckpt {

std::size_t pipeline_slots() {
  // Past this many, the step that is taken in order is the limit.
  constexpr int most_workers = 10;
  return 2 * static_cast<std::size_t>(std::min(tbb::this_task_arena::max_concurrency(), most_workers));
}

void run_pipeline(std::size_t count, const std::function<void(std::size_t)>& work,
                  const std::function<void(std::size_t)>& finish) {
  if (count <= 1) {
    if (count == 0) return;
    work(0);
    return finish(0);
  }
  std::size_t next = 0;
  const auto start = [&](tbb::flow_control& control) {
    if (next == count) control.stop();
    return next++;
  };
  const auto middle = [&](std::size_t item) {
    work(item);
    return item;
  };
  const std::size_t slots = pipeline_slots();
  tbb::task_arena(static_cast<int>(slots / 2)).execute([&] {
    tbb::parallel_pipeline(
        slots, tbb::make_filter<void, std::size_t>(tbb::filter_mode::serial_in_order, start) &
                   tbb::make_filter<std::size_t, std::size_t>(tbb::filter_mode::parallel, middle) &
                   tbb::make_filter<std::size_t, void>(tbb::filter_mode::serial_in_order, finish));
  });
}

}  // namespace ckpt
