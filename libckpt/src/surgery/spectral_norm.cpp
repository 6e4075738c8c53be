#include "surgery/spectral_norm.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/numbers.h"

namespace ckpt {
namespace {

/// Calls `visit(index, value)` for each element.
template <typename Visit>
void for_each_number(const Tensor& tensor, Visit visit) {
  const NumberReader reader;
  for_each_block(0, tensor.element_count(), block_elements / 2, [&](std::uint64_t first, std::size_t count) {
    for (const double value : reader.read<double>(tensor, first, count)) visit(first++, value);
  });
}

/// Returns the length that it had.
double normalize(std::vector<double>& vector) {
  const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  for (double& value : vector) value /= std::max(length, 1e-12);
  return length;
}

Tensor tensor_like(const Tensor& model, const std::vector<double>& values) {
  const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
  return cast(make_tensor(DType::float64, model.shape, make_storage(bytes)), model.dtype);
}

}  // namespace

SingularVectors first_singular_vectors(const Tensor& weight, const SingularVectors& start,
                                       Progress& progress) {
  std::vector<double> u(start.u.element_count());
  std::vector<double> v(start.v.element_count());
  for_each_number(start.u, [&](std::uint64_t row, double value) { u[row] = value; });
  constexpr int most_rounds = 200;
  double norm = 0;
  for (int round = 0; round < most_rounds; ++round) {
    std::ranges::fill(v, 0);
    for_each_number(weight,
                    [&](std::uint64_t at, double value) { v[at % v.size()] += value * u[at / v.size()]; });
    normalize(v);
    std::ranges::fill(u, 0);
    for_each_number(weight,
                    [&](std::uint64_t at, double value) { u[at / v.size()] += value * v[at % v.size()]; });
    const double before = std::exchange(norm, normalize(u));
    if (norm - before <= 1e-6 * norm) break;
    progress.advance(0);
  }
  return {tensor_like(start.u, u), tensor_like(start.v, v)};
}

}  // namespace ckpt
