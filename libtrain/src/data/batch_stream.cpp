#include "data/batch_stream.h"

#include <ranges>

#include "data/plan_check.h"
#include "data/read_ahead.h"
#include "data/streamed_batches.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

/// Plans the whole epoch in memory, which fairseq's order of batches takes.
class PlannedBatches : public BatchStream {
 public:
  PlannedBatches(Split split, const PassOptions& options)
      : split_(std::move(split)),
        options_(options),
        plan_(plan_epoch(split_, options.limits, options.seed, options.epoch)),
        order_(order_of(plan_)) {
    check_plan(plan_, split_, options_);
  }

  std::int64_t size() const override { return position() + options_.rounds(std::ssize(order_) - dealt_); }
  std::int64_t position() const override { return options_.rounds(dealt_); }
  bool done() const override { return dealt_ == std::ssize(order_); }
  Bookmark bookmark() const override { return {.batches = dealt_, .earlier = earlier_}; }
  void seek(std::int64_t position) override {
    dealt_ = std::min(position * options_.ranks, std::ssize(order_));
  }

  void resume(const Bookmark& bookmark) override {
    if (!bookmark.cursor.empty())
      warn(
          "the checkpoint is partway through a streamed epoch, so the rest has another order, and some "
          "samples will come twice or not at all; --streaming keeps the order");
    const bool is_cut_anew = bookmark.cursor.empty() && bookmark.batches > 0 && bookmark.limits &&
                             *bookmark.limits != options_.limits;
    earlier_ = bookmark.earlier;
    if (is_cut_anew) earlier_.push_back({*bookmark.limits, bookmark.batches});
    if (!earlier_.empty()) plan_remainder();
    dealt_ = is_cut_anew ? 0 : std::min(bookmark.batches, std::ssize(order_));
  }

  Batch next() override {
    const std::int64_t turn = dealt_ + options_.rank;
    dealt_ = std::min(dealt_ + options_.ranks, std::ssize(order_));
    return read_batch(split_,
                      turn < std::ssize(order_) ? plan_.batch(order_[turn]) : std::span<const SampleRef>());
  }

 private:
  std::vector<std::size_t> order_of(const EpochPlan& plan) const {
    return order_batches(plan, options_.shuffles_batches,
                         static_cast<std::uint32_t>(options_.seed + options_.epoch));
  }

  /// Replays the earlier stages, and plans the samples that they did not reach.
  void plan_remainder() {
    plan_ = plan_epoch(split_, earlier_.front().limits, options_.seed, options_.epoch);
    for (std::size_t stage = 0; stage < earlier_.size(); ++stage) {
      std::vector<SampleRef> left = plan_.too_long;
      for (const std::size_t batch : order_of(plan_) | std::views::drop(earlier_[stage].batches))
        std::ranges::copy(plan_.batch(batch), std::back_inserter(left));
      const BatchLimits& next = stage + 1 < earlier_.size() ? earlier_[stage + 1].limits : options_.limits;
      plan_ = plan_samples(std::move(left), split_, next, static_cast<std::uint32_t>(options_.seed));
    }
    order_ = order_of(plan_);
  }

  Split split_;
  PassOptions options_;
  EpochPlan plan_;
  std::vector<std::size_t> order_;
  std::vector<Bookmark::Stage> earlier_;
  std::int64_t dealt_ = 0;
};

}  // namespace

std::unique_ptr<BatchStream> open_batches(Split split, const PassOptions& options) {
  if (split.is_streamed) return read_ahead(std::make_unique<StreamedBatches>(std::move(split), options));
  return std::make_unique<PlannedBatches>(std::move(split), options);
}

}  // namespace ckpt::train
