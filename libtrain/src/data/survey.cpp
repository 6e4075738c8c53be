#include "data/survey.h"

#include "data/windows.h"

namespace ckpt::train {
namespace {

std::int64_t padded_tokens(const BatchShape& shape) {
  return shape.rows * shape.padded.source + shape.rows * shape.padded.target;
}

SampleSize covering(SampleSize left, SampleSize right) {
  return {std::max(left.source, right.source), std::max(left.target, right.target)};
}

/// Rounded up.
std::int32_t mean_length(std::int64_t tokens, std::int64_t rows) {
  return static_cast<std::int32_t>((tokens + rows - 1) / rows);
}

/// For an epoch that is `factor` times `plan`.
Survey scaled_up(const EpochPlan& plan, std::int64_t factor) {
  Survey result{.is_estimate = factor > 1,
                .batches = factor * std::ssize(plan.batch_ends),
                .samples = factor * std::ssize(plan.samples),
                .skipped = factor * std::ssize(plan.too_long)};
  for (std::size_t index = 0; index < plan.batch_ends.size(); ++index) {
    BatchShape shape;
    std::int64_t source_tokens = 0;
    std::int64_t target_tokens = 0;
    for (const SampleRef& sample : plan.batch(index)) {
      shape = {shape.rows + 1, covering(shape.padded, sample.size)};
      source_tokens += sample.size.source;
      target_tokens += sample.size.target;
    }
    result.source_tokens += factor * source_tokens;
    result.target_tokens += factor * target_tokens;
    const BatchShape evened{shape.rows,
                            {mean_length(source_tokens, shape.rows), mean_length(target_tokens, shape.rows)}};
    result.fullest = std::ranges::max(result.fullest, evened, {}, padded_tokens);
    result.largest = std::ranges::max(result.largest, shape, {}, padded_tokens);
    result.longest = covering(result.longest, shape.padded);
  }
  return result;
}

}  // namespace

Survey survey(const Split& split, const PassOptions& options, std::int64_t budget) {
  Survey result;
  if (split.is_streamed || estimate_samples(split) > budget) {
    const Windows windows(split, options);
    result = scaled_up(windows.plan(0).plan, windows.size());
  } else {
    result = scaled_up(plan_epoch(split, options.limits, options.seed, options.epoch), 1);
  }

  // Sorting takes as much again, and a stream holds one window while it sorts the next.
  const std::int64_t places =
      split.is_streamed ? std::min(2 * result.samples, 3 * window_samples) : 2 * result.samples;
  result.plan_bytes = static_cast<std::int64_t>(sizeof(SampleRef)) * places;

  const std::vector<std::int64_t> shares = epoch_shares(split, options.epoch);
  for (std::size_t index = 0; index < shares.size(); ++index)
    if (const Corpus& corpus = split.corpora[index]; !corpus.name.empty())
      result.mix.push_back({corpus.name, corpus.dataset->size(), shares[index]});
  return result;
}

}  // namespace ckpt::train
