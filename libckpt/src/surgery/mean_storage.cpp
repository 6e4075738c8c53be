#include "surgery/mean_storage.h"

#include <algorithm>

#include "kernels/numbers.h"
#include "kernels/simd.h"
#include "model/storages.h"

namespace ckpt {
namespace {

class MeanStorage final : public ElementStorage {
 public:
  MeanStorage(std::vector<Tensor> tensors, DType dtype)
      : ElementStorage(tensors.front().element_count(), size_of(dtype)),
        tensors_(std::move(tensors)),
        dtype_(dtype) {}

  void verify() const override {
    for (const Tensor& tensor : tensors_) tensor.storage->verify();
  }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    const Scratch totals;
    const Scratch rounded;
    const NumberReader reader;
    const auto divisor = static_cast<double>(tensors_.size());
    for_each_block(
        0, out.size() / size_of(dtype_), block_elements / 2, [&](std::uint64_t done, std::size_t count) {
          const std::span<double> sums = totals.as<double>(count);
          std::ranges::fill(sums, -0.0);  // the one start that leaves every value, -0 too, as it is
          for (const Tensor& tensor : tensors_) {
            if (fits_float(tensor.dtype)) {
              simd::accumulate(reader.read<float>(tensor, first + done, count).data(), sums.data(), count);
            } else {
              std::ranges::transform(sums, reader.read<double>(tensor, first + done, count), sums.begin(),
                                     std::plus());
            }
          }
          std::byte* const target = out.subspan(done * size_of(dtype_)).data();
          if (dtype_ == DType::float64) {
            for (double& sum : sums) sum /= divisor;
            encode(std::span<const double>(sums), dtype_, target);
          } else {
            simd::divide(sums.data(), divisor, rounded.as<float>(count).data(), count);
            encode(std::span<const float>(rounded.as<float>(count)), dtype_, target);
          }
        });
  }

  std::vector<Tensor> tensors_;
  DType dtype_;
};

}  // namespace

StoragePtr mean_of(std::vector<Tensor> tensors, DType dtype) {
  return std::make_shared<MeanStorage>(std::move(tensors), dtype);
}

}  // namespace ckpt
