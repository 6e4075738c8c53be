#pragma once

// The arithmetic of a merge, as lazy float32 tensors. A weight is a matrix of shape[0] rows, whatever its
// rank.

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "ckpt/progress.h"
#include "ckpt/tensor.h"

namespace ckpt {

/// Every block of a weight needs all of its right factor. This keeps those of the few that are being read.
class FactorCache {
 public:
  std::shared_ptr<const std::vector<float>> values_of(const std::shared_ptr<const Tensor>& factor);

 private:
  std::mutex mutex_;
  std::deque<std::pair<std::shared_ptr<const Tensor>, std::shared_ptr<const std::vector<float>>>> recent_;
};

/// weight + scale * left * right, where `left` is [rows, rank] and `right` is [rank, columns].
Tensor add_low_rank(const Tensor& weight, const Tensor& left, const Tensor& right, float scale,
                    std::shared_ptr<FactorCache> cache);

enum class Outputs : std::uint8_t { rows, columns };

/// DoRA: each output's weights, scaled to the norm that `magnitude` gives. Reads the weight once, now.
Tensor with_magnitude(const Tensor& weight, const Tensor& magnitude, Outputs outputs, Progress& progress);

}  // namespace ckpt
