#include "search/best_tokens.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "kernels/softmax.h"
#include "nn/fused.h"
#include "nn/parallel.h"

namespace ckpt::train {
namespace {

/// The best so far of one sentence, best first.
struct Leaders {
  std::span<float> scores;
  std::span<std::int64_t> indices;

  void offer(float score, std::int64_t index) const {
    if (!(score > scores.back())) return;
    std::size_t place = scores.size() - 1;
    for (; place > 0 && scores[place - 1] < score; --place) {
      scores[place] = scores[place - 1];
      indices[place] = indices[place - 1];
    }
    scores[place] = score;
    indices[place] = index;
  }
};

/// Skips, a vector at a time, the logits that cannot reach the leaders: nearly all of them.
void offer_row(std::span<const float> logits, float normalizer, float earlier, std::int64_t first_index,
               const Leaders& leaders) {
  for (std::size_t token = 0; token < logits.size(); ++token) {
    const float last = leaders.scores.back();
    const float rounding = 1e-5F * (std::abs(last) + std::abs(normalizer));
    token += kernels::find_above(logits.subspan(token), last - earlier + normalizer - rounding);
    if (token < logits.size())
      leaders.offer(logits[token] - normalizer + earlier, first_index + static_cast<std::int64_t>(token));
  }
}

}  // namespace

at::Tensor normalizers_of(const at::Tensor& logits) {
  if (!logits.is_cpu()) return logits.logsumexp(1, true);
  at::Tensor normalizers = at::empty({logits.size(0), 1}, at::kFloat);
  const FloatRows rows(logits), results(normalizers);
  parallel_for_each(logits.size(0), logits.size(1), [&](std::int64_t row) {
    *results[row] = kernels::log_sum_exp({rows[row], rows[row + 1]});
  });
  return normalizers;
}

Continuations best_continuations(const at::Tensor& logits, const at::Tensor& normalizers,
                                 const at::Tensor& earlier, std::int64_t beams, std::int64_t count) {
  if (!logits.is_cpu()) return plain::best_continuations(logits, normalizers, earlier, beams, count);
  const std::int64_t sentences = logits.size(0) / beams;
  const std::int64_t symbols = logits.size(1);
  Continuations best{at::full({sentences, count}, -HUGE_VAL, at::kFloat),
                     at::zeros({sentences, count}, at::kLong)};
  const FloatRows rows(logits), normalizer(normalizers), earlier_score(earlier), scores(best.scores);
  auto* const indices = best.indices.mutable_data_ptr<std::int64_t>();
  parallel_for_each(sentences, beams * symbols, [&](std::int64_t sentence) {
    const Leaders leaders{{scores[sentence], scores[sentence + 1]},
                          {indices + sentence * count, indices + (sentence + 1) * count}};
    for (std::int64_t beam = 0, row = sentence * beams; beam < beams; ++beam, ++row)
      offer_row({rows[row], rows[row + 1]}, *normalizer[row], *earlier_score[row], beam * symbols, leaders);
  });
  return best;
}

Continuations plain::best_continuations(const at::Tensor& logits, const at::Tensor& normalizers,
                                        const at::Tensor& earlier, std::int64_t beams, std::int64_t count) {
  const at::Tensor totals = (logits - normalizers).add_(earlier).nan_to_num_(-HUGE_VAL, -HUGE_VAL, -HUGE_VAL);
  const auto [scores, indices] = totals.view({logits.size(0) / beams, -1}).topk(count, 1);
  return {scores, indices};
}

}  // namespace ckpt::train
