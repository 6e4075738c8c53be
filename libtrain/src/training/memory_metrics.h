#pragma once

#include "nn/runtime.h"
#include "report/host_memory.h"
#include "report/metrics.h"

namespace ckpt::train {

/// `metrics`, followed by the memory that this process holds now.
inline Metrics with_memory(Metrics metrics, c10::Device device) {
  metrics.push_back({"resident_bytes", static_cast<double>(resident_bytes())});
  if (!device.is_cpu()) metrics.push_back({"device_bytes", static_cast<double>(reserved_bytes(device))});
  return metrics;
}

}  // namespace ckpt::train
