#pragma once

#include <ATen/core/Tensor.h>

#include "nn/layers.h"

namespace ckpt::train {

/// What attention looks at, each as [row, head, time, channel].
struct KeyValues {
  at::Tensor keys;
  at::Tensor values;

  /// Appends later times.
  void extend(const KeyValues& later);
  void keep_rows(const at::Tensor& rows);
};

class Attention {
 public:
  Attention(const Scope& scope, std::int64_t width, std::int64_t memory_width, std::int64_t heads,
            double dropout);

  /// `memory` is [row, time, channel].
  KeyValues project(const at::Tensor& memory) const;

  /// `input` is [row, time, channel]. It may have several consecutive rows for each row of `memory`, as the
  /// beams of a sentence do. `visible` says which keys each query may see; undefined for all.
  at::Tensor operator()(const at::Tensor& input, const KeyValues& memory, const at::Tensor& visible,
                        Mode mode) const;

 private:
  at::Tensor split_heads(const at::Tensor& input) const;

  std::int64_t heads_;
  double dropout_;
  // In fairseq's order, which numbers the optimizer's state.
  Linear key_;
  Linear value_;
  Linear query_;
  Linear output_;
};

}  // namespace ckpt::train
