#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// A small tensor, all of which each block of a large one needs. Only the few that were loaded last stay in
/// memory, however many a model has.
class WholeValues {
 public:
  using Floats = std::shared_ptr<const std::vector<float>>;

  explicit WholeValues(Tensor tensor) : tensor_(std::move(tensor)) {}
  WholeValues(const WholeValues&) = delete;
  WholeValues& operator=(const WholeValues&) = delete;
  ~WholeValues();

  /// In row-major order. Any thread may call it.
  Floats get() const;

 private:
  Tensor tensor_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const std::vector<float>> loaded_;
};

/// The same values as float32, read through a WholeValues: for a transposed view that is read in small
/// pieces.
Tensor loaded_whole(const Tensor& tensor);

}  // namespace ckpt
