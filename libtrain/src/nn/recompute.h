#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "options/option_group.h"

namespace ckpt::train {

/// The state of the generators that dropout on a device draws from, as it was when this was made.
class RandomState {
 public:
  explicit RandomState(at::Device device);

  /// Runs `pass` with the same random numbers again, and leaves the generators as it found them.
  at::Tensor replay(const std::function<at::Tensor()>& pass) const;

 private:
  void install() const;

  at::Device device_;
  at::Tensor of_cpu_;
  at::Tensor of_device_;
};

/// Reads --checkpoint-activations, which asks a model to pass its layers through recomputed().
bool recomputes_layers(const OptionGroup& in);

using Pass = std::function<at::Tensor(const std::vector<at::Tensor>&)>;

/// `pass(inputs)`, keeping nothing but the inputs: the backward pass runs it again, with the same dropout.
/// So `pass` must own what it uses, and take every tensor that needs a gradient, but parameters, as an input.
at::Tensor recomputed(Pass pass, const std::vector<at::Tensor>& inputs);

}  // namespace ckpt::train
