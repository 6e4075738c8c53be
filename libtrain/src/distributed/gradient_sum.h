#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <set>

#include "distributed/group.h"
#include "nn/parameters.h"

namespace ckpt::train {

/// Sums the flat gradients over all ranks, while the last backward pass of an update is still running.
///
/// Buckets are cut from the end of the buffer, where a backward pass starts, and are sent in that order. So
/// all ranks send the same buckets in the same order, whichever parameters their batches reach.
class GradientSum {
 public:
  /// The store must have its gradients.
  GradientSum(const ParameterStore& store, Group& group, std::int64_t bucket_bytes);
  GradientSum(const GradientSum&) = delete;
  GradientSum& operator=(const GradientSum&) = delete;

  /// Announces that the backward pass from `loss` is this rank's last of the update. Nothing overlaps a pass
  /// with recomputed layers, whose graph does not show which parameters they will reach.
  void overlap_with(const at::Tensor& loss);
  /// Sends the rest, and waits. It ends every update, also on a rank that had no batch or whose pass failed.
  void finish();
  /// What the sums have been divided by. fp16 takes the mean, or it would overflow sooner on more ranks.
  double divisor() const {
    return gradients_.scalar_type() == at::kHalf ? static_cast<double>(group_.size()) : 1;
  }

 private:
  using Node = torch::autograd::Node;

  void note_gradient(const Parameter& parameter);
  void send_finished_buckets();

  at::Tensor gradients_;
  Group& group_;
  std::int64_t bucket_elements_;
  /// The nodes that add to each parameter's gradient. Holding them makes every graph use these, with our
  /// hooks.
  std::map<std::shared_ptr<Node>, const Parameter*> accumulators_;

  /// Where each parameter ends that the last pass has yet to finish. Empty in other passes.
  std::set<std::int64_t> awaited_;
  /// The elements below this have not been sent.
  std::int64_t unsent_;
};

}  // namespace ckpt::train
