#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include "ckpt/value.h"
#include "options/options.h"

namespace ckpt::train {

/// A range of the flat buffers. Optimizer::update takes them all in fp32.
struct UpdateSlice {
  at::Tensor weights;
  /// May be overwritten.
  at::Tensor gradient;
  /// What the gradient is yet to be multiplied by, for averaging and clipping.
  double gradient_factor = 1;
  /// In the order of Optimizer::moment_names().
  std::vector<at::Tensor> moments;
  /// How many updates these weights have had, this one included.
  std::int64_t step = 0;
};

/// A rule that turns gradients into steps. It acts on each element alone, so slices may be cut anywhere.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// The value of --optimizer.
  virtual std::string name() const = 0;
  /// fairseq's class, which checkpoints name.
  virtual std::string class_name() const = 0;
  /// The buffers that it keeps for each weight, under PyTorch's names.
  virtual std::vector<std::string> moment_names() const = 0;

  virtual void update(const UpdateSlice& slice, double rate) const = 0;
  /// The same by one CUDA kernel, if it has one. The gradient and the `rounded` weights are of the model's
  /// type, and the slice's weights are their masters, if they have any.
  virtual bool update_in_one_pass(const UpdateSlice& /*slice*/, const at::Tensor& /*rounded*/,
                                  double /*rate*/) const {
    return false;
  }
  /// Follows the last slice of each update.
  virtual void finish_update(double /*rate*/) {}

  /// Its settings as PyTorch's `param_groups` hold them, but for `lr` and `params`.
  virtual Dict group() const = 0;
  /// Takes back the part of group() that is state.
  virtual void restore(const Value& /*group*/) {}
};

/// Reads --optimizer and its options.
std::unique_ptr<Optimizer> configure_optimizer(Options& options);

/// The --optimizer that wrote an entry of `param_groups`, or empty if it is none of ours.
std::string optimizer_of(const Value& group);

}  // namespace ckpt::train
