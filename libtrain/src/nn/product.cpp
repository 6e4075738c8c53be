#include "nn/product.h"

#include <ATen/Version.h>
#include <hwy/targets.h>

#include "kernels/product.h"
#include "nn/parallel.h"

namespace ckpt::train {
namespace {

bool uses_avx512() {
  static const bool uses = at::get_cpu_capability() == "AVX512";
  return uses;
}

bool has_bf16_instructions() {
#ifdef __x86_64__
  return uses_avx512() && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

/// Widening a block at a time is faster than widening both operands for the library.
bool kernel_widens_bf16() {
#ifdef __x86_64__
  return !has_bf16_instructions() && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

template <typename Element = float>
kernels::MatrixView<Element> view_of(const at::Tensor& matrix) {
  return {static_cast<const Element*>(matrix.const_data_ptr()), static_cast<std::size_t>(matrix.size(0)),
          static_cast<std::size_t>(matrix.size(1)), static_cast<std::size_t>(matrix.stride(0)),
          static_cast<std::size_t>(matrix.stride(1))};
}

/// How many bands of rows the threads form. Each reads its part of the left matrix, and copies its part of
/// the right, so squarish parts of the product cost least.
std::int64_t row_bands(std::int64_t rows, std::int64_t columns, std::int64_t threads) {
  const auto cost = [&](std::int64_t bands) { return rows / bands + 2 * columns * bands / threads; };
  std::int64_t best = 1;
  for (std::int64_t bands = 2; bands <= threads; ++bands)
    if (threads % bands == 0 && cost(bands) < cost(best)) best = bands;
  return best;
}

/// One of `parts` shares of `count`, rounded up to whole tiles.
std::int64_t share_of(std::int64_t count, std::int64_t parts, std::int64_t tile) {
  return (count + parts * tile - 1) / (parts * tile) * tile;
}

/// One thread's share of a product. It may reach past the edges.
struct ProductPart {
  std::size_t row, rows, column, columns;
  kernels::Destination destination;
};

void for_each_part(const at::Tensor& product, std::int64_t depth, std::int64_t column_step, Write write,
                   c10::function_ref<void(const ProductPart&)> multiply) {
  const kernels::Destination whole{product.mutable_data_ptr<float>(),
                                   static_cast<std::size_t>(product.stride(0)), write == Write::adding};
  const std::int64_t threads = available_threads();
  const std::int64_t bands = row_bands(product.size(0), product.size(1), threads);
  const std::size_t rows = share_of(product.size(0), bands, 6);
  const std::size_t columns = share_of(product.size(1), threads / bands, column_step);
  parallel_for_each(threads, product.numel() * depth / 16 / threads, [&](std::int64_t part) {
    const std::size_t row = part % bands * rows;
    const std::size_t column = part / bands * columns;
    if (std::cmp_less(row, product.size(0)) && std::cmp_less(column, product.size(1)))
      multiply({row, rows, column, columns, whole.from(row, column)});
  });
}

template <typename Element>
void multiply_views(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right, Write write) {
  for_each_part(product, left.size(1), 16, write, [&](const ProductPart& part) {
    kernels::multiply_matrices(view_of<Element>(left).slice(part.row, part.rows),
                               view_of<Element>(right).slice_columns(part.column, part.columns),
                               part.destination);
  });
}

at::Tensor with_a_contiguous_axis(const at::Tensor& matrix) {
  return matrix.stride(0) == 1 || matrix.stride(1) == 1 ? matrix : matrix.clone(at::MemoryFormat::Contiguous);
}

}  // namespace

void follow_cpu_capability() {
  // Each bit is an instruction set, and the lower the bit the newer.
  if (!uses_avx512()) hwy::DisableTargets(HWY_AVX2 - 1);
}

// MKL and oneDNN keep their best code for Intel's processors.
bool kernel_is_faster() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

at::ScalarType operand_type(const at::Tensor& tensor) {
  const bool is_native = !tensor.is_cpu() || (tensor.scalar_type() == at::kBFloat16 &&
                                              (has_bf16_instructions() || kernel_widens_bf16()));
  return is_native ? tensor.scalar_type() : at::kFloat;
}

void multiply_by_kernel(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right,
                        Write write) {
  TORCH_INTERNAL_ASSERT(left.size(1) == right.size(0) && product.size(0) == left.size(0) &&
                        product.size(1) == right.size(1) && left.scalar_type() == right.scalar_type());
  if (left.size(1) == 0 && write == Write::over) product.zero_();
  if (left.scalar_type() == at::kBFloat16)
    return multiply_views<std::uint16_t>(product, with_a_contiguous_axis(left), with_a_contiguous_axis(right),
                                         write);
  TORCH_INTERNAL_ASSERT(left.scalar_type() == at::kFloat);
  multiply_views<float>(product, left, right, write);
}

void multiply_by_library(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right,
                         Write write) {
  if (product.scalar_type() == left.scalar_type()) {
    product.addmm_(left, right, /*beta=*/write == Write::adding ? 1 : 0);
  } else if (write == Write::adding) {
    product.add_(left.mm(right));
  } else {
    product.copy_(left.mm(right));
  }
}

void multiply_into(const at::Tensor& product, const at::Tensor& left, const at::Tensor& right, Write write) {
  const bool prefers_kernel =
      kernel_is_faster() || (left.scalar_type() == at::kBFloat16 && kernel_widens_bf16());
  const bool by_kernel =
      prefers_kernel && product.is_cpu() && product.scalar_type() == at::kFloat && product.stride(1) == 1;
  (by_kernel ? multiply_by_kernel : multiply_by_library)(product, left, right, write);
}

at::Tensor multiplied(const at::Tensor& left, const at::Tensor& right) {
  at::Tensor product =
      left.new_empty({left.size(0), right.size(1)}, left.is_cpu() ? at::kFloat : left.scalar_type());
  multiply_into(product, left, right, Write::over);
  return product;
}

kernels::PackedWeight packed(const at::Tensor& weight, kernels::WeightType type) {
  return {view_of(weight), type};
}

at::Tensor multiplied(const at::Tensor& input, const kernels::PackedWeight& weight) {
  TORCH_INTERNAL_ASSERT(std::cmp_equal(input.size(1), weight.inputs()) && input.scalar_type() == at::kFloat);
  at::Tensor product = input.new_empty({input.size(0), static_cast<std::int64_t>(weight.outputs())});
  for_each_part(product, input.size(1), kernels::PackedWeight::output_step, Write::over,
                [&](const ProductPart& part) {
                  weight.multiply(view_of(input).slice(part.row, part.rows), part.column, part.columns,
                                  part.destination);
                });
  return product;
}

}  // namespace ckpt::train
