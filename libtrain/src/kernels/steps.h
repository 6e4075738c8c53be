#pragma once

#include <array>
#include <cstddef>

namespace ckpt::train::kernels {

/// Weights to update in one pass.
struct UpdateBuffers {
  std::size_t count = 0;
  float* weights = nullptr;
  const float* gradient = nullptr;
  std::array<float*, 2> moments{};
  float gradient_factor = 1;
  /// The share of each weight that decays away.
  float decay = 0;
};

struct AdamStep {
  /// The gradient's share in the new mean, and its square's in the new second moment.
  float mean_share = 0;
  float square_share = 0;
  float epsilon = 0;
  /// With the bias of the moments corrected.
  float rate = 0;
};

struct NagStep {
  float momentum = 0;
  /// The share of the old velocity in the new.
  float carried = 0;
  float rate = 0;
};

void step_adam(const UpdateBuffers& buffers, const AdamStep& step);
void step_nag(const UpdateBuffers& buffers, const NagStep& step);

}  // namespace ckpt::train::kernels
