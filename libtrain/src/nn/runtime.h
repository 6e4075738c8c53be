#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <cstdint>
#include <functional>
#include <optional>

#include "kernels/packed.h"
#include "options/option_group.h"

namespace ckpt::train {

/// Where, and in which precision, a command computes. None of it comes from a checkpoint.
struct RuntimeOptions {
  OptionGroup in;
  std::int64_t seed = in.integer("seed", 1, "for initial weights, dropout, the order of batches and sampling",
                                 {0, 0xffffffff});
  bool cpu = in.flag("cpu", "use the CPU even if there is a GPU");
  std::optional<std::int64_t> threads =
      in.stored_in("").integer("threads", "CPU threads (default: OMP_NUM_THREADS, or all cores)", {1, 4096});
  bool fp16 = in.flag("fp16", "compute in float16; training keeps fp32 master weights");
  bool bf16 = in.flag("bf16", "compute in bfloat16; training keeps fp32 master weights");
  bool lean_fp16 = in.flag("memory-efficient-fp16", "--fp16 without master weights");
  bool lean_bf16 = in.flag("memory-efficient-bf16", "--bf16 without master weights");
};

struct Runtime {
  c10::Device device = c10::kCPU;
  c10::ScalarType dtype = c10::kFloat;
  bool keeps_master_weights = false;
  std::int64_t seed = 1;
  /// If set, models are loaded with their projections packed, and can only generate.
  std::optional<kernels::WeightType> packing;
};

/// Those of this machine, or none under --cpu.
std::int64_t count_gpus(const RuntimeOptions& options);

/// Picks the device and sets the number of threads. A rank has its number on this machine,
/// and its part of the `cores`.
Runtime start_runtime(const RuntimeOptions& options, std::int64_t local_rank = 0,
                      std::optional<std::int64_t> cores = {});

/// Seeds LibTorch's generators on all devices.
void seed_generators(std::int64_t seed);

/// Runs `work`. False if it ran out of memory, on any device.
bool fits_in_memory(const std::function<void()>& work);

/// What LibTorch holds on a GPU now, in use or cached.
std::int64_t reserved_bytes(c10::Device device);
/// All the memory that a process can have on `device`.
std::int64_t usable_bytes(c10::Device device);

/// Such as `float16 with fp32 master weights, on the CPU with 8 threads`.
std::string describe(const Runtime& runtime);

}  // namespace ckpt::train
