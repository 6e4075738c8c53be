#pragma once

#include <nanobind/ndarray.h>

#include <memory>

#include "ckpt/tensor.h"
#include "storage_image.h"

namespace ckpt::python {

/// The values behind Python's `ckpt.Tensor`. Its callers hold the GIL.
class View {
 public:
  /// The views of one storage share this, and so its memory for as long as any of their arrays lives.
  using SharedImage = std::shared_ptr<std::weak_ptr<StorageImage>>;
  using Array = nanobind::ndarray<nanobind::array_api>;

  static SharedImage no_image() { return std::make_shared<std::weak_ptr<StorageImage>>(); }

  explicit View(Tensor tensor, SharedImage image = no_image())
      : tensor_(std::move(tensor)), image_(std::move(image)) {}

  const Tensor& tensor() const { return tensor_; }
  /// The same values, row-major and in memory of their own.
  View copy() const;
  /// The same bytes, as integers of the same width.
  View bits() const;
  /// Reads the values.
  Array array() const;

 private:
  Tensor tensor_;
  SharedImage image_;
};

}  // namespace ckpt::python
