#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/view.h"

namespace ckpt::train::kernels {

enum class WeightType { fp32, int8 };

/// A projection's weight, laid out once in the order in which its products read it. The layout is that of
/// the instruction set in use when it is made.
class PackedWeight {
 public:
  /// A product can start at any multiple of this many outputs.
  static constexpr std::size_t output_step = 64;

  /// `weight` is [output, input], with contiguous rows. For int8, each output has the scale max|w| / 127.
  PackedWeight(View weight, WeightType type);

  std::size_t inputs() const { return inputs_; }
  std::size_t outputs() const { return outputs_; }

  /// The outputs from `first` on, at most `count`, for each contiguous row of `input`, on one thread. For
  /// int8 each row is quantized as a weight's is, and the sums are exact, so the result depends neither on
  /// the other rows nor on the instruction set.
  void multiply(View input, std::size_t first, std::size_t count, Destination product) const;

 private:
  WeightType type_;
  std::size_t inputs_;
  std::size_t outputs_;
  std::shared_ptr<float[]> panels_;
  std::vector<float> scales_;
};

}  // namespace ckpt::train::kernels
