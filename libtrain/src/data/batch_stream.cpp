#include "data/batch_stream.h"

#include <fmt/format.h>

#include <numeric>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "data/numpy_random.h"
#include "report/messages.h"

namespace ckpt::train {
namespace {

/// Plans the whole epoch in memory, which fairseq's order of batches takes.
class PlannedBatches : public BatchStream {
 public:
  PlannedBatches(Split split, EpochPlan plan, const PassOptions& options)
      : split_(std::move(split)),
        plan_(std::move(plan)),
        order_(plan_.batch_ends.size()),
        rank_(options.rank),
        ranks_(options.ranks) {
    std::iota(order_.begin(), order_.end(), 0);
    if (options.shuffles_batches)
      NumpyRandom(static_cast<std::uint32_t>(options.seed + options.epoch)).shuffle(order_);
  }

  std::int64_t size() const override { return position() + rounds(std::ssize(order_) - dealt_); }
  std::int64_t position() const override { return rounds(dealt_); }
  bool done() const override { return dealt_ == std::ssize(order_); }
  Bookmark bookmark() const override { return {dealt_}; }
  void resume(const Bookmark& bookmark) override { dealt_ = std::min(bookmark.batches, std::ssize(order_)); }
  void seek(std::int64_t position) override { resume({position * ranks_}); }

  Batch next() override {
    std::vector<Sample> samples;
    if (dealt_ + rank_ < std::ssize(order_))
      for (const SampleRef& sample : plan_.batch(order_[dealt_ + rank_]))
        samples.push_back(split_.corpora[sample.corpus].dataset->read(sample));
    resume({dealt_ + ranks_});
    return collate(std::move(samples), split_.padding);
  }

 private:
  std::int64_t rounds(std::int64_t batches) const { return (batches + ranks_ - 1) / ranks_; }

  Split split_;
  EpochPlan plan_;
  std::vector<std::size_t> order_;
  std::int64_t rank_;
  std::int64_t ranks_;
  std::int64_t dealt_ = 0;
};

std::string describe_too_long(const Split& split, const EpochPlan& plan, const BatchLimits& limits) {
  const SampleRef& first = *std::ranges::min_element(plan.too_long, {}, &SampleRef::row);
  const Corpus& corpus = split.corpora[first.corpus];
  const auto describe = [&](std::int32_t length, std::string_view limit, std::int64_t value) {
    return fmt::format(
        "{} of {} in '{}' {} too long: line {}{} has {} tokens, counting </s> and any "
        "language token, and {} is {}",
        format_count(plan.too_long.size()),
        format_count(plan.too_long.size() + plan.samples.size(), "sample"), split.name,
        plan.too_long.size() == 1 ? "is" : "are", corpus.first_line + first.row,
        corpus.name.empty() ? "" : " of " + corpus.name, format_count(length), limit, format_count(value));
  };
  if (first.size.source > split.max_size.source)
    return describe(first.size.source, split.limit_flags.source, split.max_size.source);
  if (first.size.target > split.max_size.target)
    return describe(first.size.target, split.limit_flags.target, split.max_size.target);
  return describe(first.size.longer(), "--max-tokens", *limits.max_tokens);
}

}  // namespace

std::unique_ptr<BatchStream> open_batches(Split split, const PassOptions& options) {
  EpochPlan plan = plan_epoch(split, options.limits, options.seed, options.epoch);
  if (!plan.too_long.empty()) {
    const std::string cause = describe_too_long(split, plan, options.limits);
    if (plan.samples.empty())
      throw Error(cause + ". That leaves no sample; raise the limit, or cut them with --max-sample-tokens");
    if (!options.skips_too_long)
      throw Error(cause +
                  ". Raise the limit, cut them with --max-sample-tokens, or skip them with "
                  "--skip-invalid-size-inputs-valid-test");
    warn("{}. Skipping them; --max-sample-tokens would cut them instead", cause);
  }
  if (plan.samples.empty()) throw Error(fmt::format("the '{}' data has no samples", split.name));
  return std::make_unique<PlannedBatches>(std::move(split), std::move(plan), options);
}

}  // namespace ckpt::train
