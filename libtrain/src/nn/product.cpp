#include "nn/product.h"

#include <ATen/Parallel.h>

#include "kernels/product.h"
#include "nn/parallel.h"

namespace ckpt::train {
namespace {

/// MKL keeps its best code for Intel's processors. docs/performance.md compares the libraries on AMD's.
bool kernel_is_faster() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

kernels::View view_of(const at::Tensor& matrix) {
  return {matrix.const_data_ptr<float>(), static_cast<std::size_t>(matrix.size(0)),
          static_cast<std::size_t>(matrix.size(1)), static_cast<std::size_t>(matrix.stride(0)),
          static_cast<std::size_t>(matrix.stride(1))};
}

/// How many bands of rows the threads form. Each copies its part of the right matrix, and reads its part of
/// the left, so squarish parts of the product cost least.
std::int64_t row_bands(std::int64_t rows, std::int64_t columns, std::int64_t threads) {
  const auto cost = [&](std::int64_t bands) { return rows / bands + 2 * columns * bands / threads; };
  std::int64_t best = 1;
  for (std::int64_t bands = 2; bands <= threads; ++bands)
    if (threads % bands == 0 && cost(bands) < cost(best)) best = bands;
  return best;
}

/// One of `parts` shares of `count`, rounded up to whole tiles.
std::size_t share_of(std::int64_t count, std::int64_t parts, std::int64_t tile) {
  return (count + parts * tile - 1) / (parts * tile) * tile;
}

}  // namespace

void multiply_by_kernel(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right,
                        Write write) {
  TORCH_INTERNAL_ASSERT(left.size(1) == right.size(0) && product.size(0) == left.size(0) &&
                        product.size(1) == right.size(1));
  if (left.size(1) == 0 && write == Write::over) product.zero_();
  const kernels::View all_rows = view_of(left);
  const kernels::View all_columns = view_of(right);
  const kernels::Destination whole{product.mutable_data_ptr<float>(),
                                   static_cast<std::size_t>(product.stride(0)), write == Write::adding};

  const std::int64_t threads = at::get_num_threads();
  const std::int64_t bands = row_bands(left.size(0), right.size(1), threads);
  const std::size_t rows = share_of(left.size(0), bands, 6);
  const std::size_t columns = share_of(right.size(1), threads / bands, 16);
  parallel_for_each(threads, product.numel() * left.size(1) / 16 / threads, [&](std::int64_t part) {
    const std::size_t row = part % bands * rows;
    const std::size_t column = part / bands * columns;
    if (row < all_rows.rows && column < all_columns.columns)
      kernels::multiply_matrices(all_rows.slice(row, rows), all_columns.slice_columns(column, columns),
                                 whole.from(row, column));
  });
}

void multiply_into(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right, Write write) {
  if (kernel_is_faster() && product.is_cpu() && product.scalar_type() == at::kFloat && product.stride(1) == 1)
    return multiply_by_kernel(product, left, right, write);
  product.addmm_(left, right, /*beta=*/write == Write::adding ? 1 : 0);
}

at::Tensor multiplied(const at::Tensor& left, const at::Tensor& right) {
  at::Tensor product = left.new_empty({left.size(0), right.size(1)});
  multiply_into(product, left, right, Write::over);
  return product;
}

}  // namespace ckpt::train
