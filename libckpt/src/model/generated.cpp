#include "model/generated.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ckpt/error.h"
#include "kernels/numbers.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt {
namespace {

class GeneratedStorage final : public ElementStorage {
 public:
  GeneratedStorage(std::uint64_t count, std::vector<Tensor> inputs, FillFunction fill)
      : ElementStorage(count, sizeof(float)), inputs_(std::move(inputs)), fill_(std::move(fill)) {}

  void verify() const override {
    for (const Tensor& input : inputs_) input.storage->verify();
  }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    const std::span values(reinterpret_cast<float*>(out.data()), out.size() / sizeof(float));
    for_each_block(0, values.size(), fill_elements, [&](std::uint64_t done, std::size_t count) {
      fill_(first + done, values.subspan(done, count));
    });
  }

  std::vector<Tensor> inputs_;
  FillFunction fill_;
};

class RoundedStorage final : public ElementStorage {
 public:
  RoundedStorage(const Tensor& source, DType dtype, std::string name)
      : ElementStorage(source.element_count(), size_of(dtype)),
        source_(source),
        dtype_(dtype),
        name_(std::move(name)) {}

  void verify() const override { source_.storage->verify(); }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    const std::size_t size = size_of(dtype_);
    const Scratch scratch;
    for_each_block(0, out.size() / size, fill_elements, [&](std::uint64_t done, std::size_t count) {
      const std::span<float> values = scratch.as<float>(count);
      read_floats(source_, first + done, values);
      check_range(values);
      encode(std::span<const float>(values), dtype_, &out[done * size]);
    });
  }

  void check_range(std::span<const float> values) const {
    const auto largest = static_cast<float>(std::min(largest_finite(dtype_), largest_finite(DType::float32)));
    const auto is_beyond = [largest](float value) { return !(std::abs(value) <= largest); };
    // Counting vectorizes, and searching does not.
    if (std::ranges::count_if(values, is_beyond) == 0) return;
    const float value = *std::ranges::find_if(values, is_beyond);
    if (!std::isfinite(value))
      throw Error(fmt::format("{} would hold {}", name_, value), Hint{"check the inputs with `ckpt verify`"});
    throw Error(
        fmt::format("{} would hold {}, which is beyond the range of {}", name_, value, name_of(dtype_)),
        Hint{"write it with `ckpt cast --dtype bf16` or `fp32`"});
  }

  Tensor source_;
  DType dtype_;
  std::string name_;
};

}  // namespace

Tensor generated(Shape shape, std::vector<Tensor> inputs, FillFunction fill) {
  std::ranges::for_each(inputs, check_expansion);
  auto storage = std::make_shared<GeneratedStorage>(element_count(shape), std::move(inputs), std::move(fill));
  return make_tensor(DType::float32, std::move(shape), std::move(storage));
}

void read_floats(const Tensor& tensor, std::uint64_t first, std::span<float> out) {
  if (tensor.dtype == DType::float32) return tensor.read(first, as_writable_bytes(out));
  const NumberReader reader;
  const std::size_t step = Scratch::capacity / std::max(size_of(tensor.dtype), sizeof(float));
  for_each_block(0, out.size(), step, [&](std::uint64_t done, std::size_t count) {
    std::ranges::copy(reader.read<float>(tensor, first + done, count), &out[done]);
  });
}

std::vector<float> read_floats(const Tensor& tensor, std::uint64_t first, std::size_t count) {
  std::vector<float> values(count);
  read_floats(tensor, first, values);
  return values;
}

Tensor rounded(const Tensor& tensor, DType dtype, std::string name) {
  if (!can_encode(dtype)) throw Error(fmt::format("cannot round {} to {}", name, name_of(dtype)));
  check_expansion(tensor);
  return make_tensor(dtype, tensor.shape, std::make_shared<RoundedStorage>(tensor, dtype, std::move(name)));
}

}  // namespace ckpt
