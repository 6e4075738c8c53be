#include "surgery/rows.h"

#include <algorithm>
#include <numeric>

#include "kernels/numbers.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt {
namespace {

StoragePtr mean_row(const Tensor& tensor, std::uint64_t width, Progress& progress) {
  progress.begin("averaging rows", tensor.byte_count());
  std::vector<double> sums(width);
  const NumberReader reader;
  for_each_block(0, tensor.element_count(), block_elements, [&](std::uint64_t first, std::size_t count) {
    for (const double value : reader.read<double>(tensor, first, count)) sums[first++ % width] += value;
    progress.advance(count * size_of(tensor.dtype));
  });
  for (double& sum : sums) sum /= static_cast<double>(tensor.shape[0]);
  const StoragePtr bytes =
      make_storage(std::string(reinterpret_cast<const char*>(sums.data()), width * sizeof(double)));
  return make_storage(read_all(
      *cast(make_tensor(DType::float64, {static_cast<std::int64_t>(width)}, bytes), tensor.dtype).storage));
}

}  // namespace

Tensor select_rows(const Tensor& tensor, std::span<const std::int64_t> rows, Filler filler,
                   Progress& progress) {
  check_expansion(tensor);
  const std::uint64_t width = tensor.element_count() / tensor.shape.at(0);
  const bool needs_mean = filler == Filler::mean && std::ranges::count(rows, new_row) > 0;
  const StoragePtr fresh =
      needs_mean ? mean_row(tensor, width, progress) : zeros(width * size_of(tensor.dtype));
  std::vector<StoragePtr> parts;
  for (std::size_t at = 0, run = 1; at < rows.size(); at += std::exchange(run, 1)) {
    if (rows[at] == new_row) {
      parts.push_back(fresh);
      continue;
    }
    while (at + run < rows.size() && rows[at + run] == rows[at + run - 1] + 1) ++run;
    parts.push_back(values_of(rows_of(tensor, rows[at], static_cast<std::int64_t>(run))));
  }
  Shape shape = tensor.shape;
  shape[0] = std::ssize(rows);
  return make_tensor(tensor.dtype, std::move(shape), concatenate(std::move(parts)));
}

Tensor select_along(const Tensor& tensor, std::size_t axis, std::span<const std::int64_t> indices,
                    Filler filler, Progress& progress) {
  Shape swap(tensor.shape.size());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap.at(0), swap.at(axis));
  const Tensor result = permuted(select_rows(permuted(tensor, swap), indices,
                                             can_encode(tensor.dtype) ? filler : Filler::zero, progress),
                                 swap);
  return make_tensor(result.dtype, result.shape, values_of(result));
}

}  // namespace ckpt
