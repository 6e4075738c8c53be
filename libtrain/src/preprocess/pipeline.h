#pragma once

#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <type_traits>
#include <utility>

namespace ckpt::train {

/// Calls `read` for one block after another until it has none, runs `work` on several blocks at once, and
/// hands the results to `collect` in the order of reading.
template <typename Read, typename Work, typename Collect>
void run_pipeline(Read read, Work work, Collect collect) {
  using Block = std::invoke_result_t<Read>::value_type;
  using Result = std::invoke_result_t<Work, Block>;
  const auto read_or_stop = [&](tbb::flow_control& flow) {
    auto block = read();
    if (!block) flow.stop();
    return std::move(block).value_or(Block());
  };
  tbb::parallel_pipeline(2 * tbb::this_task_arena::max_concurrency(),
                         tbb::make_filter<void, Block>(tbb::filter_mode::serial_in_order, read_or_stop) &
                             tbb::make_filter<Block, Result>(tbb::filter_mode::parallel, work) &
                             tbb::make_filter<Result, void>(tbb::filter_mode::serial_in_order, collect));
}

}  // namespace ckpt::train
