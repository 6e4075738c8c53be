#pragma once

#include <c10/core/Device.h>

#include <optional>

namespace ckpt::train {

/// Whose code runs the operations that have kernels.
enum class Backend {
  /// The CPU's kernels, in Highway.
  vector,
  /// The twins, made of LibTorch's operations.
  plain,
  /// Our CUDA kernels. A CPU runs their host form, which is for tests.
  cuda,
};

/// The variable CKPT_KERNELS chooses `plain` or `cuda` for all devices. Without it a CPU has its own kernels,
/// and a GPU has the twins, because the harness has yet to pass the CUDA kernels on one.
Backend backend_on(c10::Device device);

/// Overrides that choice in the whole process, while it lives.
class ForcedBackend {
 public:
  explicit ForcedBackend(Backend backend);
  ForcedBackend(const ForcedBackend&) = delete;
  ForcedBackend& operator=(const ForcedBackend&) = delete;
  ~ForcedBackend();

 private:
  std::optional<Backend> outer_;
};

/// Estimates of memory are made before any tensor has a device. While this lives, those of its thread are for
/// the backend on `device`, and otherwise for the CPU's kernels.
class PlannedBackend {
 public:
  explicit PlannedBackend(c10::Device device);
  PlannedBackend(const PlannedBackend&) = delete;
  PlannedBackend& operator=(const PlannedBackend&) = delete;
  ~PlannedBackend();

  static Backend current();

 private:
  Backend outer_;
};

}  // namespace ckpt::train
