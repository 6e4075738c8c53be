#include "kernels/heads.h"

#include "kernels/targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/heads.cpp"
#include <hwy/foreach_target.h>

#include "kernels/matrix-inl.h"

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

/// Queries whose weights stay in the cache together.
constexpr std::size_t block_rows = 64;

/// The matrices of the thread's current head. `_t` marks a transpose.
struct Workspace {
  Scratch keys, keys_t, values, values_t, queries, upstream;
  Scratch weights, score_gradients, rows, key_gradients, value_gradients;
};

Workspace& workspace() {
  thread_local Workspace own;
  return own;
}

float score_scale(const Head& head) { return 1 / std::sqrt(static_cast<float>(head.width)); }

std::size_t keys_seen_by(const Head& head, std::size_t query) {
  return head.is_causal ? std::min(query + 1, head.key_count) : head.key_count;
}

HWY_INLINE float dot(const float* left, const float* right, std::size_t count) {
  Vector sum = splat(0);
  for_each_vector(count, [&](auto at) HWY_ATTR { sum = hn::MulAdd(at.load(left), at.load(right), sum); });
  return sum_of(sum);
}

HWY_INLINE void scale(float* values, std::size_t count, float factor) {
  for_each_vector(count,
                  [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(values), splat(factor)), values); });
}

/// Calls `visit` for each block of queries, once `weights` holds their unscaled scores.
template <typename Visit>
HWY_INLINE void for_each_block(const Head& head, Workspace& work, Visit visit) {
  const View queries{head.queries, head.query_count, head.width, head.stride};
  work.keys_t.assign(View{head.keys, head.key_count, head.width, head.stride}.transposed());
  for (std::size_t first = 0; first < head.query_count; first += block_rows) {
    const View block = queries.slice(first, std::min(block_rows, head.query_count - first));
    work.weights.reshape(block.rows, keys_seen_by(head, first + block.rows - 1));
    multiply(block, work.keys_t, work.weights);
    work.rows.reshape(block.rows, head.width);
    visit(first, block);
  }
}

void attend(const Head& head) {
  Workspace& work = workspace();
  work.values.assign({head.values, head.key_count, head.width, head.stride});
  for_each_block(head, work, [&](std::size_t first, View block) HWY_ATTR {
    for (std::size_t row = 0; row < block.rows; ++row) {
      float* const weights = work.weights.row(row);
      const std::size_t seen = keys_seen_by(head, first + row);
      scale(weights, seen, score_scale(head));
      const float highest = max_of(weights, seen);
      const float total = exponentiate(weights, seen, highest);
      head.normalizers[first + row] = highest + std::log(total);
      const VectorDropout drop(head.mask[first + row]);
      for_each_vector(seen, [&](auto at) HWY_ATTR {
        at.store(drop(hn::Mul(at.load(weights), splat(1 / total)), at.first), weights);
      });
      std::fill(weights + seen, weights + work.weights.view().columns, 0);
    }
    multiply(work.weights.view(), work.values, work.rows);
    work.rows.copy_to(head.output + first * head.stride, head.stride);
  });
}

/// Turns one query's scores into its weights after dropout, and the gradients of those into the scores'.
HWY_INLINE void differentiate_softmax(const Head& head, std::size_t query, const float* upstream,
                                      float* weights, float* gradients, std::size_t columns) {
  const std::size_t seen = keys_seen_by(head, query);
  const Vector factor = splat(score_scale(head));
  const Vector normalizer = splat(head.normalizers[query]);
  const Vector mean_gradient = splat(dot(upstream, head.output + query * head.stride, head.width));
  const VectorDropout drop(head.mask[query]);
  for_each_vector(seen, [&](auto at) HWY_ATTR {
    const Vector probability = exp_of(hn::MulSub(at.load(weights), factor, normalizer));
    const Vector kept = drop(probability, at.first);
    at.store(kept, weights);
    at.store(hn::Mul(factor, hn::MulSub(kept, at.load(gradients), hn::Mul(probability, mean_gradient))),
             gradients);
  });
  std::fill(weights + seen, weights + columns, 0);
  std::fill(gradients + seen, gradients + columns, 0);
}

void attend_backward(const Head& head, const HeadGradients& gradients) {
  Workspace& work = workspace();
  work.keys.assign({head.keys, head.key_count, head.width, head.stride});
  work.values_t.assign(View{head.values, head.key_count, head.width, head.stride}.transposed());
  work.key_gradients.clear(head.key_count, head.width);
  work.value_gradients.clear(head.key_count, head.width);
  for_each_block(head, work, [&](std::size_t first, View block) HWY_ATTR {
    const std::size_t columns = work.weights.view().columns;
    work.queries.assign(block);
    work.upstream.assign({gradients.of_output + first * head.stride, block.rows, head.width, head.stride});
    work.score_gradients.reshape(block.rows, columns);
    multiply(work.upstream.view(), work.values_t, work.score_gradients);
    for (std::size_t row = 0; row < block.rows; ++row)
      differentiate_softmax(head, first + row, work.upstream.row(row), work.weights.row(row),
                            work.score_gradients.row(row), columns);
    multiply(work.weights.view().transposed(), work.upstream, work.value_gradients, true);
    multiply(work.score_gradients.view().transposed(), work.queries, work.key_gradients, true);
    multiply(work.score_gradients.view(), work.keys, work.rows);
    work.rows.copy_to(gradients.of_queries + first * head.stride, head.stride);
  });
  work.key_gradients.copy_to(gradients.of_keys, head.stride);
  work.value_gradients.copy_to(gradients.of_values, head.stride);
}

void attend_to_rows(const Head& head, std::span<const std::int64_t> rows) {
  Scratch& scores = workspace().weights;
  scores.reshape(1, rows.size());
  float* const weights = scores.row(0);
  const float factor = score_scale(head);
  for (std::size_t index = 0; index < rows.size(); ++index)
    weights[index] = factor * dot(head.queries, head.keys + rows[index] * head.stride, head.width);
  const float total = exponentiate(weights, rows.size(), max_of(weights, rows.size()));
  // Each row is read in one go, since the rows lie far apart.
  float* const sums = head.output;
  std::fill_n(sums, head.width, 0);
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const float* const values = head.values + rows[index] * head.stride;
    const Vector weight = splat(weights[index]);
    for_each_vector(head.width, [&](auto at) HWY_ATTR {
      at.store(hn::MulAdd(weight, at.load(values), at.load(sums)), sums);
    });
  }
  for_each_vector(head.width,
                  [&](auto at) HWY_ATTR { at.store(hn::Div(at.load(sums), splat(total)), sums); });
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(attend);
HWY_EXPORT(attend_backward);
HWY_EXPORT(attend_to_rows);

void attend(const Head& head) { HWY_DYNAMIC_DISPATCH(attend)(head); }

void attend_backward(const Head& head, const HeadGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(attend_backward)(head, gradients);
}

void attend_to_rows(const Head& head, std::span<const std::int64_t> rows) {
  HWY_DYNAMIC_DISPATCH(attend_to_rows)(head, rows);
}

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
