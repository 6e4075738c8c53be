#include "analysis/statistics.h"

#include <cmath>
#include <limits>

#include "kernels/numbers.h"
#include "kernels/simd.h"
#include "model/meta.h"
#include "model/views.h"
#include "support/parallel.h"

namespace ckpt {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Statistics of a part of a tensor, which can be joined with those of other parts.
struct Partial {
  simd::Moments moments{infinity, -infinity, 0, 0, 0};
  double finite = 0;
  std::uint64_t nans = 0;
  std::uint64_t infinities = 0;

  void add(const Partial& other) {
    nans += other.nans;
    infinities += other.infinities;
    if (other.finite == 0) return;
    const double gap = other.moments.mean - moments.mean;
    const double share = other.finite / (finite + other.finite);
    moments.min = std::min(moments.min, other.moments.min);
    moments.max = std::max(moments.max, other.moments.max);
    moments.mean += gap * share;
    moments.squared_deviations +=
        other.moments.squared_deviations + (finite > 0 ? gap * gap * finite * share : 0);
    moments.zeros += other.moments.zeros;
    finite += other.finite;
  }
};

template <typename Real>
Partial summarise_one_by_one(std::span<Real> values) {
  Partial partial;
  for (const double value : values) {
    const bool finite = std::isfinite(value);
    partial.add({{value, value, value, 0, value == 0 ? 1.0 : 0.0},
                 finite ? 1.0 : 0.0,
                 std::isnan(value),
                 std::isinf(value)});
  }
  return partial;
}

Partial summarise(const NumberReader& reader, const Tensor& tensor, std::uint64_t first, std::size_t count) {
  if (!fits_float(tensor.dtype)) return summarise_one_by_one(reader.read<double>(tensor, first, count));
  const std::span<float> values = reader.read<float>(tensor, first, count);
  const simd::Moments moments = simd::moments(values.data(), count);
  return std::isfinite(moments.mean) ? Partial{moments, static_cast<double>(count)}
                                     : summarise_one_by_one(values);
}

Statistics finish(const Partial& partial, std::uint64_t repeats) {
  const double none = partial.finite > 0 ? 0 : std::numeric_limits<double>::quiet_NaN();
  const simd::Moments& moments = partial.moments;
  return {moments.min + none,
          moments.max + none,
          moments.mean + none,
          std::sqrt(std::max(moments.squared_deviations, 0.0) / std::max(partial.finite, 1.0)) + none,
          static_cast<std::uint64_t>(moments.zeros) * repeats,
          partial.nans * repeats,
          partial.infinities * repeats};
}

/// The view to read: a stride-0 dimension repeats every value equally, so one step of it is enough.
std::optional<Tensor> readable(const Tensor& tensor) {
  if (!tensor.storage || is_meta(tensor) || !can_decode(tensor.dtype)) return std::nullopt;
  const Tensor view = unexpanded(tensor);
  return is_vastly_expanded(view) ? std::nullopt : std::optional(view);
}

}  // namespace

std::vector<std::optional<Statistics>> statistics_of(std::span<const Tensor* const> tensors,
                                                     Progress& progress) {
  std::vector<Chunk> chunks;
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (const auto view = readable(*tensors[index])) {
      add_chunks(chunks, index, view->element_count(), size_of(view->dtype));
      total += view->byte_count();
    }
  }
  progress.begin("computing statistics", total);
  std::vector<Partial> parts(chunks.size());
  parallel_for(chunks.size(), [&](std::size_t index) {
    const Chunk& chunk = chunks[index];
    const Tensor view = unexpanded(*tensors[chunk.item]);
    const NumberReader reader;
    for_each_block(chunk.first, chunk.count, block_elements, [&](std::uint64_t first, std::size_t count) {
      parts[index].add(summarise(reader, view, first, count));
    });
    progress.advance(chunk.count * size_of(view.dtype));
  });

  // Joined in order, so that the result does not depend on the threads.
  std::vector<Partial> wholes(tensors.size());
  for (std::size_t index = 0; index < chunks.size(); ++index) wholes[chunks[index].item].add(parts[index]);
  std::vector<std::optional<Statistics>> results(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (const auto view = readable(*tensors[index])) {
      results[index] = finish(
          wholes[index], tensors[index]->element_count() / std::max<std::uint64_t>(view->element_count(), 1));
    }
  }
  return results;
}

std::optional<Statistics> statistics(const Tensor& tensor, Progress& progress) {
  const Tensor* const only = &tensor;
  return statistics_of({&only, 1}, progress).front();
}

}  // namespace ckpt
