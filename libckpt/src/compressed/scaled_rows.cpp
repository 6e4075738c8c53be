#include "compressed/scaled_rows.h"

#include <algorithm>
#include <cmath>

#include "ckpt/error.h"
#include "kernels/numbers.h"
#include "model/generated.h"
#include "model/views.h"
#include "support/parallel.h"

namespace ckpt::compressed {
namespace {

/// The scale of each row, as the matrix's dtype will store it.
std::vector<float> scales_of_rows(std::span<const float> values, std::size_t columns, DType dtype,
                                  const Scheme& scheme) {
  // A row of zeros, or nearly so, still needs a scale that is not.
  const float least = dtype == DType::float16 ? 0x1p-24F : 0x1p-100F;
  std::vector<float> scales(values.size() / columns);
  for (std::size_t row = 0; row < scales.size(); ++row)
    scales[row] =
        std::max(simd::largest_magnitude(&values[row * columns], columns) / scheme.half_range, least);
  const Scratch stored;
  const Scratch widened;
  const std::span<std::byte> bytes = stored.bytes(scales.size() * size_of(dtype));
  encode(std::span<const float>(scales), dtype, bytes.data());
  std::ranges::copy(decode<float>(dtype, bytes, widened), scales.begin());
  return scales;
}

/// How many are read at a time.
std::size_t rows_per_block(std::size_t columns) {
  return std::clamp<std::size_t>(fill_elements / columns, 1, block_elements);
}

class CodeStorage final : public Storage {
 public:
  CodeStorage(Tensor matrix, const Scheme& scheme, std::shared_ptr<ErrorMeter> meter, std::string name)
      : matrix_(std::move(matrix)), scheme_(scheme), meter_(std::move(meter)), name_(std::move(name)) {}

  std::uint64_t size() const override { return matrix_.element_count(); }
  void verify() const override { matrix_.storage->verify(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (out.empty()) return;
    const std::size_t columns = matrix_.shape[1];
    const std::uint64_t end = offset + out.size();
    const std::uint64_t top = offset / columns;
    const std::size_t step = rows_per_block(columns);
    std::vector<float> values;
    std::vector<std::uint8_t> codes(columns);
    for_each_block(top, (end - 1) / columns + 1 - top, step, [&](std::uint64_t first, std::size_t rows) {
      values.resize(rows * columns);
      read_floats(matrix_, first * columns, values);
      const std::vector<float> scales = scales_of_rows(values, columns, matrix_.dtype, scheme_);
      QuantizationError total;
      for (std::size_t row = 0; row < rows; ++row) {
        const simd::RowError error =
            scheme_.round(&values[row * columns], scales[row], codes.data(), columns);
        if (!std::isfinite(error.squared_values + error.squared_errors))
          throw Error(name_ + " holds NaN, infinity or a value too large to quantize",
                      Hint{"`ckpt verify` lists such values, and --keep spares a weight"});
        // A row that two reads share is measured by the one that has its first value.
        const std::uint64_t start = (first + row) * columns;
        if (start >= offset) total += {columns, error.squared_values, error.squared_errors, error.max_error};
        const std::uint64_t from = std::max(start, offset);
        std::ranges::copy(
            as_bytes(std::span(codes)).subspan(from - start, std::min(start + columns, end) - from),
            &out[from - offset]);
      }
      meter_->add(total);
    });
  }

 private:
  Tensor matrix_;
  const Scheme& scheme_;
  std::shared_ptr<ErrorMeter> meter_;
  std::string name_;
};

}  // namespace

Tensor row_scales(const Tensor& matrix, const Scheme& scheme) {
  const auto fill = [matrix, &scheme](std::uint64_t first, std::span<float> scales) {
    const std::size_t columns = matrix.shape[1];
    const std::size_t step = rows_per_block(columns);
    // To a writer this is a small tensor, though it takes reading a large one.
    parallel_for((scales.size() + step - 1) / step, [&](std::size_t block) {
      const std::size_t rows = std::min(step, scales.size() - block * step);
      const std::vector<float> values = read_floats(matrix, (first + block * step) * columns, rows * columns);
      std::ranges::copy(scales_of_rows(values, columns, matrix.dtype, scheme), &scales[block * step]);
    });
  };
  return cast(generated({matrix.shape[0], 1}, {matrix}, fill), matrix.dtype);
}

Tensor row_codes(const Tensor& matrix, const Scheme& scheme, std::shared_ptr<ErrorMeter> meter,
                 std::string name) {
  check_expansion(matrix);
  return make_tensor(scheme.dtype, matrix.shape,
                     std::make_shared<CodeStorage>(matrix, scheme, std::move(meter), std::move(name)));
}

}  // namespace ckpt::compressed
