#include "surgery/computed.h"

#include <cmath>
#include <cstring>

#include "kernels/numbers.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt {
namespace {

class ComputedStorage final : public ElementStorage {
 public:
  ComputedStorage(std::vector<Tensor> inputs, DType dtype, BlockFunction change)
      : ElementStorage(inputs.front().element_count(), size_of(dtype)),
        inputs_(std::move(inputs)),
        dtype_(dtype),
        change_(std::move(change)) {}

  void verify() const override {
    for (const Tensor& input : inputs_) input.storage->verify();
  }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    const std::size_t size = size_of(dtype_);
    const NumberReader reader;
    for_each_block(0, out.size() / size, block_elements / 2, [&](std::uint64_t done, std::size_t count) {
      const std::span<double> values = reader.read<double>(inputs_.front(), first + done, count);
      if (change_) change_(first + done, values);
      if (is_floating(dtype_)) return encode(std::span<const double>(values), dtype_, &out[done * size]);
      for (const double value : values) {
        const std::int64_t whole = dtype_ == DType::boolean   ? value != 0
                                   : std::abs(value) < 0x1p63 ? static_cast<std::int64_t>(value)
                                                              : 0;
        std::memcpy(&out[done++ * size], &whole, size);
      }
    });
  }

  std::vector<Tensor> inputs_;
  DType dtype_;
  BlockFunction change_;
};

}  // namespace

Tensor computed(std::vector<Tensor> inputs, DType dtype, BlockFunction change) {
  check_expansion(inputs.front());
  Shape shape = inputs.front().shape;
  return make_tensor(dtype, std::move(shape),
                     std::make_shared<ComputedStorage>(std::move(inputs), dtype, std::move(change)));
}

void for_each_value(const Tensor& tensor, const std::function<void(std::uint64_t, double)>& visit) {
  check_expansion(tensor);
  const NumberReader reader;
  for_each_block(0, tensor.element_count(), block_elements / 2, [&](std::uint64_t first, std::size_t count) {
    for (const double value : reader.read<double>(tensor, first, count)) visit(first++, value);
  });
}

std::vector<double> all_values(const Tensor& tensor) {
  std::vector<double> values;
  for_each_value(tensor, [&](std::uint64_t, double value) { values.push_back(value); });
  return values;
}

}  // namespace ckpt
