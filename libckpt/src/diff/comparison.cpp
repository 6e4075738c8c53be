#include "diff/comparison.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "kernels/numbers.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/parallel.h"

namespace ckpt {
namespace {

/// Values that are the same NaN or infinity on both sides have not moved, and are left out.
template <typename Real>
simd::Products multiply_one_by_one(std::span<Real> before, std::span<Real> after) {
  simd::Products total;
  for (std::size_t index = 0; index < before.size(); ++index) {
    const double a = before[index];
    const double b = after[index];
    if (!std::isfinite(a) && (a == b || (std::isnan(a) && std::isnan(b)))) continue;
    add_to(total, {std::abs(a - b), (a - b) * (a - b), a * a, b * b, a * b});
  }
  return total;
}

simd::Products multiply(DType old_type, std::span<std::byte> old_bytes, DType new_type,
                        std::span<std::byte> new_bytes) {
  const Scratch old_room;
  const Scratch new_room;
  if (!fits_float(old_type) || !fits_float(new_type)) {
    return multiply_one_by_one(decode<double>(old_type, old_bytes, old_room),
                               decode<double>(new_type, new_bytes, new_room));
  }
  const std::span<float> before = decode<float>(old_type, old_bytes, old_room);
  const std::span<float> after = decode<float>(new_type, new_bytes, new_room);
  const simd::Products products = simd::products(before.data(), after.data(), before.size());
  return std::isfinite(products.difference_squares) ? products : multiply_one_by_one(before, after);
}

bool are_numbers(const TensorPair& pair) {
  return can_decode(pair.before->dtype) && can_decode(pair.after->dtype);
}

std::size_t bytes_per_element(const TensorPair& pair) {
  return size_of(pair.before->dtype) + size_of(pair.after->dtype);
}

simd::Products compare_chunk(const TensorPair& pair, const Chunk& chunk, std::atomic<bool>& differs) {
  const Tensor& before = *pair.before;
  const Tensor& after = *pair.after;
  const bool measure = pair.measure && are_numbers(pair);
  const Scratch old_block;
  const Scratch new_block;
  simd::Products total;
  for_each_block(chunk.first, chunk.count, block_elements / 2, [&](std::uint64_t first, std::size_t count) {
    if (differs && !measure) return;
    const auto old_bytes = old_block.bytes(count * size_of(before.dtype));
    const auto new_bytes = new_block.bytes(count * size_of(after.dtype));
    before.read(first, old_bytes);
    after.read(first, new_bytes);
    if (before.dtype == after.dtype && !differs && !same_bytes(old_bytes, new_bytes)) differs = true;
    if (before.dtype == after.dtype && !measure) return;
    const simd::Products products = multiply(before.dtype, old_bytes, after.dtype, new_bytes);
    if (products.max_difference != 0) differs = true;
    add_to(total, products);
  });
  return total;
}

}  // namespace

void add_to(simd::Products& total, const simd::Products& part) {
  if (std::isnan(part.max_difference) || part.max_difference > total.max_difference)
    total.max_difference = part.max_difference;
  total.difference_squares += part.difference_squares;
  total.a_squares += part.a_squares;
  total.b_squares += part.b_squares;
  total.dot += part.dot;
}

Movement movement_of(const simd::Products& products) {
  if (products.max_difference == 0) return {};
  const double cosine = products.dot / (std::sqrt(products.a_squares) * std::sqrt(products.b_squares));
  return {products.max_difference, std::sqrt(products.difference_squares / products.a_squares),
          std::isnan(cosine) ? cosine : std::clamp(cosine, -1.0, 1.0)};
}

std::vector<Comparison> compare(std::span<const TensorPair> pairs, Progress& progress) {
  std::vector<Comparison> results(pairs.size());
  std::vector<Chunk> chunks;
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const TensorPair& pair = pairs[index];
    if (is_vastly_expanded(*pair.before) && is_vastly_expanded(*pair.after)) continue;
    results[index].equal = pair.before->dtype == pair.after->dtype || are_numbers(pair);
    if (!*results[index].equal) continue;
    if (pair.measure && are_numbers(pair)) results[index].products.emplace();
    add_chunks(chunks, index, pair.before->element_count(), size_of(pair.before->dtype));
    total += pair.before->element_count() * bytes_per_element(pair);
  }

  progress.begin("comparing", total);
  std::vector<std::atomic<bool>> differs(pairs.size());
  std::vector<simd::Products> parts(chunks.size());
  parallel_for(chunks.size(), [&](std::size_t index) {
    const Chunk& chunk = chunks[index];
    parts[index] = compare_chunk(pairs[chunk.item], chunk, differs[chunk.item]);
    progress.advance(chunk.count * bytes_per_element(pairs[chunk.item]));
  });
  for (std::size_t index = 0; index < chunks.size(); ++index) {
    Comparison& result = results[chunks[index].item];
    result.equal = !differs[chunks[index].item];
    if (result.products) add_to(*result.products, parts[index]);
  }
  return results;
}

}  // namespace ckpt
