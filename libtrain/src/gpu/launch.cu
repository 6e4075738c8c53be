#include <stdexcept>
#include <string>

#include "gpu/adam.h"
#include "gpu/bias_activation.h"
#include "gpu/residual_norm.h"
#include "gpu/smoothed_loss.h"

namespace ckpt::train::gpu {
namespace {

constexpr int warp_threads = 32;
constexpr int block_warps = block_threads / warp_threads;

struct DeviceBlock {
  std::int64_t index;
  std::int64_t count;

  template <typename Work>
  CKPT_DEVICE void run(Work work) const {
    work(static_cast<int>(threadIdx.x));
  }

  template <typename Work, typename Combine>
  CKPT_DEVICE auto reduce(Work work, Combine combine) const {
    auto values = work(static_cast<int>(threadIdx.x));
    __shared__ float partials[values.count][block_warps];
    CKPT_UNROLL
    for (int lane = 0; lane < values.count; ++lane) {
      for (int distance = warp_threads / 2; distance > 0; distance /= 2)
        values[lane] = combine(values[lane], __shfl_xor_sync(0xFFFFFFFF, values[lane], distance));
      if (threadIdx.x % warp_threads == 0) partials[lane][threadIdx.x / warp_threads] = values[lane];
    }
    __syncthreads();
    CKPT_UNROLL
    for (int lane = 0; lane < values.count; ++lane) {
      values[lane] = partials[lane][0];
      for (int warp = 1; warp < block_warps; ++warp)
        values[lane] = combine(values[lane], partials[lane][warp]);
    }
    __syncthreads();  // the next reduction may write them again
    return values;
  }
};

template <typename Number, typename Arguments>
__global__ void __launch_bounds__(block_threads) run_block(const __grid_constant__ Arguments arguments) {
  execute<Number>(arguments, DeviceBlock{blockIdx.x, gridDim.x});
}

struct Launcher {
  template <typename Number, typename Arguments>
  void operator()(const Arguments& arguments) const {
    if (const auto blocks = static_cast<unsigned>(count_blocks(arguments)); blocks > 0)
      run_block<Number><<<blocks, block_threads>>>(arguments);
  }
};

}  // namespace

void launch(const Kernel& kernel, DType dtype) {
  dispatch(kernel, dtype, Launcher());
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
    throw std::runtime_error(std::string("a CUDA kernel did not start: ") + cudaGetErrorString(status));
}

}  // namespace ckpt::train::gpu
