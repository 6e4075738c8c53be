#include "device.h"

#ifdef CKPT_HAS_CUDA
#include <cuda_runtime_api.h>

#include <stdexcept>
#endif

namespace ckpt::harness {

#ifdef CKPT_HAS_CUDA

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

std::optional<std::string> find_gpu() {
  cudaDeviceProp properties{};
  if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return std::nullopt;
  return properties.name;
}

std::shared_ptr<void> allocate(std::size_t bytes, bool on_gpu) {
  if (!on_gpu) return std::make_shared<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1);
  void* memory = nullptr;
  check(cudaMallocManaged(&memory, bytes));
  return {memory, cudaFree};
}

void wait_for_gpu() { check(cudaDeviceSynchronize()); }

#else

std::optional<std::string> find_gpu() { return std::nullopt; }

std::shared_ptr<void> allocate(std::size_t bytes, bool /*on_gpu*/) {
  return std::make_shared<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1);
}

void wait_for_gpu() {}

#endif

}  // namespace ckpt::harness
