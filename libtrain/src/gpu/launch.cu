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
  /// In shared memory, one for each warp.
  float* partials;

  template <typename Work>
  CKPT_DEVICE void run(Work work) const {
    work(static_cast<int>(threadIdx.x));
  }

  template <typename Work, typename Combine>
  CKPT_DEVICE float reduce(Work work, Combine combine) const {
    float value = work(static_cast<int>(threadIdx.x));
    for (int distance = warp_threads / 2; distance > 0; distance /= 2)
      value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, distance));
    if (threadIdx.x % warp_threads == 0) partials[threadIdx.x / warp_threads] = value;
    __syncthreads();
    value = partials[0];
    for (int warp = 1; warp < block_warps; ++warp) value = combine(value, partials[warp]);
    __syncthreads();  // the next reduction writes them again
    return value;
  }
};

template <typename Number, typename Arguments>
__global__ void __launch_bounds__(block_threads) run_block(const __grid_constant__ Arguments arguments) {
  __shared__ float partials[block_warps];
  execute<Number>(arguments, DeviceBlock{blockIdx.x, gridDim.x, partials});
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
