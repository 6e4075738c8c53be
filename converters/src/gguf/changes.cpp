#include <algorithm>

#include "gguf/model.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt::gguf {
namespace {

/// Takes the rows of each head as a grid of `height` by `width`, and transposes that. A strided view could
/// say the same, but would be read through large buffers.
class RegroupedRows final : public Storage {
 public:
  RegroupedRows(const Tensor& tensor, std::uint64_t height, std::uint64_t width)
      : rows_(values_of(tensor)),
        row_bytes_(rows_->size() / tensor.shape.front()),
        height_(height),
        width_(width) {}

  std::uint64_t size() const override { return rows_->size(); }
  void verify() const override { rows_->verify(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const std::uint64_t row = offset / row_bytes_;
      const std::uint64_t in_head = row % (height_ * width_);
      const std::uint64_t source = row - in_head + in_head % height_ * width_ + in_head / height_;
      const std::size_t count = std::min<std::uint64_t>(out.size(), row_bytes_ - offset % row_bytes_);
      rows_->read(source * row_bytes_ + offset % row_bytes_, out.first(count));
      offset += count;
      out = out.subspan(count);
    }
  }

 private:
  StoragePtr rows_;
  std::uint64_t row_bytes_;
  std::uint64_t height_;
  std::uint64_t width_;
};

/// In float32.
class ShiftedValues final : public ElementStorage {
 public:
  ShiftedValues(const Tensor& tensor, float shift)
      : ElementStorage(tensor.element_count(), sizeof(float)),
        source_(cast(tensor, DType::float32)),
        shift_(shift) {}

  void verify() const override { source_.storage->verify(); }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    source_.read(first, out);
    for (float& value : std::span(reinterpret_cast<float*>(out.data()), out.size() / sizeof(float)))
      value += shift_;
  }

  Tensor source_;
  float shift_;
};

}  // namespace

Tensor changed(const Tensor& tensor, const Weight& weight, const Dimensions& dimensions, Side target) {
  const bool is_forward = target == Side::gguf;
  switch (weight.change) {
    case Change::none: break;
    case Change::transposed: return transposed(tensor);
    case Change::interleaved: {
      const std::int64_t pairs = dimensions.head / 2;
      return make_tensor(
          tensor.dtype, tensor.shape,
          std::make_shared<RegroupedRows>(tensor, is_forward ? 2 : pairs, is_forward ? pairs : 2));
    }
    case Change::plus_one:
      return make_tensor(DType::float32, tensor.shape,
                         std::make_shared<ShiftedValues>(tensor, is_forward ? 1.0F : -1.0F));
  }
  return tensor;
}

}  // namespace ckpt::gguf
