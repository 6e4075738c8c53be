#include "ggml/encoded.h"

#include <fmt/format.h>

#include <cmath>

#include "ckpt/error.h"
#include "ggml/encoders.h"
#include "kernels/numbers.h"

namespace ckpt::ggml {
namespace {

class EncodedStorage final : public Storage {
 public:
  EncodedStorage(Tensor source, const BlockType& type, std::vector<float> importance,
                 std::shared_ptr<ErrorMeter> meter, std::string name)
      : source_(std::move(source)),
        type_(type),
        importance_(std::move(importance)),
        meter_(std::move(meter)),
        name_(std::move(name)) {
    // The row goes on repeating, so that a batch finds its weights side by side wherever it starts.
    for (std::size_t at = 0; !importance_.empty() && at < batch_values; ++at)
      importance_.push_back(importance_[at]);
  }

  std::uint64_t size() const override { return source_.element_count() / type_.values * type_.bytes; }
  void verify() const override { source_.storage->verify(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const Scratch blocks;
    while (!out.empty()) {
      // A block that two reads share is measured by the one that has its first byte.
      const std::size_t skip = offset % type_.bytes;
      const std::size_t count =
          skip > 0 ? 1 : std::min((out.size() - 1) / type_.bytes + 1, block_elements / type_.values);
      const std::span<std::byte> bytes = blocks.bytes(count * type_.bytes);
      const QuantizationError error =
          encode(offset / type_.bytes * type_.values, count * type_.values, bytes);
      if (skip == 0) meter_->add(error);
      const std::size_t taken = std::min(bytes.size() - skip, out.size());
      std::ranges::copy(bytes.subspan(skip, taken), out.begin());
      offset += taken;
      out = out.subspan(taken);
    }
  }

 private:
  QuantizationError encode(std::uint64_t first, std::size_t count, std::span<std::byte> blocks) const {
    const NumberReader reader;
    const std::span<const float> values = reader.read<float>(source_, first, count);
    QuantizationError error;
    for_each_block(0, count, batch_values, [&](std::uint64_t done, std::size_t size) {
      Batch batch{values.subspan(done, size)};
      if (!importance_.empty())
        batch.importance = std::span(importance_).subspan((first + done) % source_.shape.back(), size);
      error += type_.encode(batch, &blocks[done / type_.values * type_.bytes]);
    });
    if (!std::isfinite(error.squared_errors)) {
      throw Error(fmt::format("{} holds NaN, infinity or a value too large for {}", name_, type_.name),
                  Hint{"`ckpt verify` lists such values, and --keep spares a weight"});
    }
    return error;
  }

  Tensor source_;
  const BlockType& type_;
  std::vector<float> importance_;
  std::shared_ptr<ErrorMeter> meter_;
  std::string name_;
};

}  // namespace

TensorRecord encoded(const Tensor& tensor, const BlockType& type, std::vector<float> importance,
                     std::shared_ptr<ErrorMeter> meter, std::string name) {
  const auto blocks = std::make_shared<EncodedStorage>(tensor, type, std::move(importance), std::move(meter),
                                                       std::move(name));
  return {.tensor = make_tensor(DType::uint8, {static_cast<std::int64_t>(blocks->size())}, blocks),
          .encoding = std::string(type.name),
          .encoded_shape = tensor.shape};
}

}  // namespace ckpt::ggml
