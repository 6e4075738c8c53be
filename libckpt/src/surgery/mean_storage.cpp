#include "surgery/mean_storage.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/numbers.h"
#include "kernels/simd.h"
#include "model/storages.h"

namespace ckpt {
namespace {

class MeanStorage final : public ElementStorage {
 public:
  MeanStorage(std::vector<Tensor> tensors, std::vector<double> weights, DType dtype,
              NonFiniteTerm on_non_finite)
      : ElementStorage(tensors.front().element_count(), size_of(dtype)),
        tensors_(std::move(tensors)),
        weights_(std::move(weights)),
        dtype_(dtype),
        on_non_finite_(std::move(on_non_finite)) {}

  void verify() const override {
    for (const Tensor& tensor : tensors_) tensor.storage->verify();
  }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    const Scratch totals;
    const Scratch rounded;
    const NumberReader reader;
    const double divisor = std::accumulate(weights_.begin(), weights_.end(), 0.0);
    for_each_block(
        0, out.size() / size_of(dtype_), block_elements / 2, [&](std::uint64_t done, std::size_t count) {
          const std::span<double> sums = totals.as<double>(count);
          std::ranges::fill(sums, -0.0);  // the one start that leaves every value, -0 too, as it is
          for (std::size_t term = 0; term < tensors_.size(); ++term) {
            const Tensor& tensor = tensors_[term];
            const double weight = weights_[term];
            if (weight == 1 && fits_float(tensor.dtype)) {
              simd::accumulate(reader.read<float>(tensor, first + done, count).data(), sums.data(), count);
            } else {
              std::ranges::transform(sums, reader.read<double>(tensor, first + done, count), sums.begin(),
                                     [weight](double sum, double value) { return sum + weight * value; });
            }
          }
          if (on_non_finite_ && !all_finite(sums)) blame_term(first + done, count);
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

  void blame_term(std::uint64_t first, std::size_t count) const {
    const NumberReader reader;
    for (std::size_t term = 0; term < tensors_.size(); ++term) {
      const std::span<const double> values = reader.read<double>(tensors_[term], first, count);
      if (!all_finite(values))
        on_non_finite_(term, std::ranges::any_of(values, [](double value) { return std::isnan(value); }));
    }
  }

  static bool all_finite(std::span<const double> values) {
    return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  }

  std::vector<Tensor> tensors_;
  std::vector<double> weights_;
  DType dtype_;
  NonFiniteTerm on_non_finite_;
};

}  // namespace

StoragePtr mean_of(std::vector<Tensor> tensors, std::vector<double> weights, DType dtype,
                   NonFiniteTerm on_non_finite) {
  return std::make_shared<MeanStorage>(std::move(tensors), std::move(weights), dtype,
                                       std::move(on_non_finite));
}

}  // namespace ckpt
