#include <array>
#include <stdexcept>

#include "gpu/adam.h"
#include "gpu/bias_activation.h"
#include "gpu/residual_norm.h"
#include "gpu/smoothed_loss.h"

namespace ckpt::train::gpu {
namespace {

/// Threads and blocks run last to first, which shows up a kernel that counts on the natural order.
struct HostBlock {
  std::int64_t index;
  std::int64_t count;

  template <typename Work>
  void run(Work work) const {
    for (int thread = block_threads - 1; thread >= 0; --thread) work(thread);
  }

  template <typename Work, typename Combine>
  auto reduce(Work work, Combine combine) const {
    std::array<decltype(work(0)), block_threads> values{};
    run([&](int thread) { values[thread] = work(thread); });
    for (int half = block_threads / 2; half > 0; half /= 2)
      for (int thread = 0; thread < half; ++thread)
        for (int lane = 0; lane < values[thread].count; ++lane)
          values[thread][lane] = combine(values[thread][lane], values[thread + half][lane]);
    return values[0];
  }
};

}  // namespace

void emulate(const Kernel& kernel, DType dtype) {
  dispatch(kernel, dtype, []<typename Number>(const auto& arguments) {
    const std::int64_t blocks = count_blocks(arguments);
    for (std::int64_t index = blocks - 1; index >= 0; --index)
      execute<Number>(arguments, HostBlock{index, blocks});
  });
}

#ifndef CKPT_HAS_CUDA
void launch(const Kernel& /*kernel*/, DType /*dtype*/) {
  throw std::runtime_error("this build has no CUDA kernels");
}
#endif

}  // namespace ckpt::train::gpu
