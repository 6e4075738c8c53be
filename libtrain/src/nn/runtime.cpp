#include "nn/runtime.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "nn/arena.h"
#include "report/host_memory.h"

namespace ckpt::train {

Runtime start_runtime(const RuntimeOptions& options) {
  const bool fp16 = options.fp16 || options.lean_fp16;
  const bool bf16 = options.bf16 || options.lean_bf16;
  if (fp16 && bf16) throw Error("choose one of fp16 and bf16");
  options.in.record("fp16", fp16);
  options.in.record("bf16", bf16);

  Runtime runtime{.keeps_master_weights = (fp16 || bf16) && !options.lean_fp16 && !options.lean_bf16,
                  .seed = options.seed};
  if (fp16) runtime.dtype = at::kHalf;
  if (bf16) runtime.dtype = at::kBFloat16;
  if (!options.cpu && at::hasCUDA()) runtime.device = {at::kCUDA, 0};
  if (options.threads) at::set_num_threads(static_cast<int>(*options.threads));
  use_tensor_arena();
  seed_generators(options.seed);
  return runtime;
}

void seed_generators(std::int64_t seed) { at::manual_seed(seed); }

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
