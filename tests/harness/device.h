#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

namespace ckpt::harness {

/// The name of the first GPU, if there is one and this build has CUDA.
std::optional<std::string> find_gpu();

/// The host can reach it too.
std::shared_ptr<void> allocate(std::size_t bytes, bool on_gpu);

/// Throws if a kernel failed.
void wait_for_gpu();

}  // namespace ckpt::harness
