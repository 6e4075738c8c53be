#include "diff/comparison.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "kernels/numbers.h"
#include "model/storages.h"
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
  const DType before = pair.before->dtype;
  const DType after = pair.after->dtype;
  return (can_decode(before) && can_decode(after)) || (is_complex(before) && is_complex(after));
}

std::size_t bytes_per_element(const TensorPair& pair) {
  return size_of(pair.before->dtype) + size_of(pair.after->dtype);
}

/// What the threads have seen of one pair.
struct Verdict {
  std::atomic<bool> differs = false;
  std::atomic<bool> is_far = false;
};

/// One block of each side, as real numbers. A complex element is two of them.
class Blocks {
 public:
  Blocks(const TensorPair& pair, std::span<std::byte> before, std::span<std::byte> after)
      : parts_(is_complex(pair.before->dtype) ? 2 : 1),
        before_(decode<double>(real_dtype(*pair.before), before, old_room_)),
        after_(decode<double>(real_dtype(*pair.after), after, new_room_)) {}

  /// The distance between complex numbers is the modulus of their difference.
  simd::Products products() const {
    simd::Products total = multiply_one_by_one(before_, after_);
    for (std::size_t at = 0; at < before_.size() && std::isfinite(total.max_difference); at += parts_) {
      if (const double gap = distance(at); gap > total.max_difference) total.max_difference = gap;
    }
    return total;
  }

  bool are_within(const Tolerance& tolerance) const {
    for (std::size_t at = 0; at < before_.size(); at += parts_) {
      const double size = parts_ == 1 ? std::abs(before_[at]) : std::hypot(before_[at], before_[at + 1]);
      const bool has_stayed =
          before_[at] == after_[at] || (std::isnan(before_[at]) && std::isnan(after_[at]));
      if (std::isfinite(size) ? !(distance(at) <= tolerance.absolute + tolerance.relative * size)
                              : !has_stayed)
        return false;
    }
    return true;
  }

 private:
  static DType real_dtype(const Tensor& tensor) { return as_real(tensor).dtype; }

  double distance(std::size_t at) const {
    const double real = after_[at] - before_[at];
    return parts_ == 1 ? std::abs(real) : std::hypot(real, after_[at + 1] - before_[at + 1]);
  }

  Scratch old_room_;
  Scratch new_room_;
  std::size_t parts_;
  std::span<double> before_;
  std::span<double> after_;
};

simd::Products compare_chunk(const TensorPair& pair, const Chunk& chunk,
                             const std::optional<Tolerance>& tolerance, Verdict& verdict) {
  const Tensor& before = *pair.before;
  const Tensor& after = *pair.after;
  const bool measure = pair.measure && are_numbers(pair);
  const Scratch old_block;
  const Scratch new_block;
  simd::Products total;
  for_each_block(chunk.first, chunk.count, block_elements / 2, [&](std::uint64_t first, std::size_t count) {
    if (verdict.differs && !measure) return;
    const auto old_bytes = old_block.bytes(count * size_of(before.dtype));
    const auto new_bytes = new_block.bytes(count * size_of(after.dtype));
    before.read(first, old_bytes);
    after.read(first, new_bytes);
    if (before.dtype == after.dtype && !verdict.differs && !same_bytes(old_bytes, new_bytes))
      verdict.differs = true;
    if (before.dtype == after.dtype && !measure) return;
    const simd::Products products = is_complex(before.dtype)
                                        ? Blocks(pair, old_bytes, new_bytes).products()
                                        : multiply(before.dtype, old_bytes, after.dtype, new_bytes);
    if (products.max_difference != 0) verdict.differs = true;
    if (tolerance && !verdict.is_far && !(products.max_difference <= tolerance->absolute) &&
        !Blocks(pair, old_bytes, new_bytes).are_within(*tolerance))
      verdict.is_far = true;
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

std::vector<Comparison> compare(std::span<const TensorPair> pairs, const std::optional<Tolerance>& tolerance,
                                Progress& progress) {
  std::vector<Comparison> results(pairs.size());
  std::vector<Chunk> chunks;
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const TensorPair& pair = pairs[index];
    if (is_vastly_expanded(*pair.before) && is_vastly_expanded(*pair.after)) continue;
    if (pair.before->dtype != pair.after->dtype && !are_numbers(pair)) continue;
    results[index].equal = true;
    if (pair.measure && are_numbers(pair)) results[index].products.emplace();
    add_chunks(chunks, index, pair.before->element_count(), size_of(pair.before->dtype));
    total += pair.before->element_count() * bytes_per_element(pair);
  }

  progress.begin("comparing", total);
  std::vector<Verdict> verdicts(pairs.size());
  std::vector<simd::Products> parts(chunks.size());
  parallel_for(chunks.size(), [&](std::size_t index) {
    const Chunk& chunk = chunks[index];
    parts[index] = compare_chunk(pairs[chunk.item], chunk, tolerance, verdicts[chunk.item]);
    progress.advance(chunk.count * bytes_per_element(pairs[chunk.item]));
  });
  for (std::size_t index = 0; index < chunks.size(); ++index) {
    Comparison& result = results[chunks[index].item];
    result.equal = !verdicts[chunks[index].item].differs;
    result.is_close = tolerance && result.products && !verdicts[chunks[index].item].is_far;
    if (result.products) add_to(*result.products, parts[index]);
  }
  return results;
}

}  // namespace ckpt
