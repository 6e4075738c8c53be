#include "data/survey.h"

namespace ckpt::train {
namespace {

/// One block of rows out of every `factor`.
class Thinned : public Dataset {
 public:
  Thinned(std::shared_ptr<const Dataset> whole, std::int64_t factor)
      : whole_(std::move(whole)), factor_(factor) {}

  std::int64_t size() const override { return (whole_->size() + factor_ - 1) / factor_; }
  Sample sample(std::int64_t row) const override { return whole_->sample(original(row)); }

  std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const override {
    std::vector<SampleSize> result;
    for (std::int64_t row = first; row < first + count; row = first + std::ssize(result)) {
      const auto block =
          whole_->sizes(original(row), std::min(block_rows - row % block_rows, first + count - row));
      result.insert(result.end(), block.begin(), block.end());
    }
    return result;
  }

 private:
  static constexpr std::int64_t block_rows = 256;

  std::int64_t original(std::int64_t row) const {
    return (row - row % block_rows) * factor_ + row % block_rows;
  }

  std::shared_ptr<const Dataset> whole_;
  std::int64_t factor_;
};

std::int64_t padded_tokens(const BatchShape& shape) {
  return shape.rows * shape.padded.source + shape.rows * shape.padded.target;
}

}  // namespace

Survey survey(const Split& split, const PassOptions& options, std::int64_t budget) {
  Survey result;
  std::int64_t available = 0;
  const std::vector<std::int64_t> shares = epoch_shares(split, options.epoch);
  for (const Corpus& corpus : split.corpora) {
    result.mix.push_back({corpus.name, corpus.dataset->size(), shares[result.mix.size()]});
    available += corpus.dataset->size();
  }

  const std::int64_t factor = std::max<std::int64_t>(1, (available + budget - 1) / budget);
  Split part = split;
  for (Corpus& corpus : part.corpora) corpus.dataset = std::make_shared<Thinned>(corpus.dataset, factor);
  const EpochPlan plan = plan_epoch(part, options.limits, options.seed, options.epoch);

  result.is_estimate = factor > 1;
  result.batches = factor * std::ssize(plan.batch_ends);
  result.samples = factor * std::ssize(plan.samples);
  result.skipped = factor * std::ssize(plan.too_long);
  for (std::size_t index = 0; index < plan.batch_ends.size(); ++index) {
    BatchShape shape;
    for (const SampleRef& sample : plan.batch(index)) {
      shape = {shape.rows + 1,
               {std::max(shape.padded.source, sample.size.source),
                std::max(shape.padded.target, sample.size.target)}};
      result.target_tokens += factor * sample.size.target;
    }
    result.largest = std::ranges::max(result.largest, shape, {}, padded_tokens);
  }
  return result;
}

}  // namespace ckpt::train
