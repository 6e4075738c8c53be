#include "nn/runtime.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <cstdlib>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "nn/product.h"
#include "report/host_memory.h"

namespace ckpt::train {
namespace {

/// Makes a GPU this process's own.
c10::Device claim_gpu(std::int64_t local_rank) {
  if (const c10::DeviceIndex gpus = at::accelerator::deviceCount(); local_rank >= gpus)
    throw Error(
        fmt::format("each rank needs a GPU of its own, but those on this machine see {}; start fewer "
                    "ranks, let each see all GPUs, or give --cpu",
                    format_count(gpus, "GPU")));
  const c10::Device device(at::kCUDA, static_cast<c10::DeviceIndex>(local_rank));
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::accelerator::setDeviceIndex(device.index());
  return device;
}

}  // namespace

std::int64_t count_gpus(const RuntimeOptions& options) {
  return options.cpu || !at::hasCUDA() ? 0 : at::accelerator::deviceCount();
}

Runtime start_runtime(const RuntimeOptions& options, std::int64_t local_rank,
                      std::optional<std::int64_t> cores) {
  const bool fp16 = options.fp16 || options.lean_fp16;
  const bool bf16 = options.bf16 || options.lean_bf16;
  if (fp16 && bf16) throw Error("choose one of fp16 and bf16");
  options.in.record("fp16", fp16);
  options.in.record("bf16", bf16);

  Runtime runtime{.keeps_master_weights = (fp16 || bf16) && !options.lean_fp16 && !options.lean_bf16,
                  .seed = options.seed};
  if (fp16) runtime.dtype = at::kHalf;
  if (bf16) runtime.dtype = at::kBFloat16;
  if (count_gpus(options) > 0) runtime.device = claim_gpu(local_rank);
  follow_cpu_capability();
  if (options.threads) {
    at::set_num_threads(static_cast<int>(*options.threads));
  } else if (cores && !std::getenv("OMP_NUM_THREADS")) {
    at::set_num_threads(std::min(static_cast<int>(*cores), at::get_num_threads()));
  }
  return runtime;
}

void seed_generators(std::int64_t seed) { at::manual_seed(seed); }

bool fits_in_memory(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  } catch (const c10::OutOfMemoryError&) {
    return false;
  } catch (const c10::Error& error) {
    // The CPU's allocator has no exception of its own.
    if (error.msg().find("can't allocate memory") == std::string::npos) throw;
    return false;
  }
}

std::int64_t reserved_bytes(c10::Device device) {
  return at::accelerator::getDeviceStats(device.index()).reserved_bytes.front().current;
}

std::int64_t usable_bytes(c10::Device device) {
  if (device.is_cpu()) return usable_host_bytes();
  return static_cast<std::int64_t>(at::accelerator::getMemoryInfo(device.index()).second);
}

std::string describe(const Runtime& runtime) {
  return fmt::format("{}{}, on {}", c10::getDtypeNames(runtime.dtype).first,
                     runtime.keeps_master_weights ? " with fp32 master weights" : "",
                     runtime.device.is_cpu() ? "the CPU with " + format_count(at::get_num_threads(), "thread")
                                             : runtime.device.str());
}

}  // namespace ckpt::train
