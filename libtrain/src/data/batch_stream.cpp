#include "data/batch_stream.h"

#include "data/plan_check.h"
#include "data/read_ahead.h"
#include "data/streamed_batches.h"
#include "report/messages.h"

namespace ckpt::train {
namespace {

/// Plans the whole epoch in memory, which fairseq's order of batches takes.
class PlannedBatches : public BatchStream {
 public:
  PlannedBatches(Split split, const PassOptions& options)
      : split_(std::move(split)),
        options_(options),
        plan_(plan_epoch(split_, options.limits, options.seed, options.epoch)),
        order_(order_batches(plan_, options.shuffles_batches,
                             static_cast<std::uint32_t>(options.seed + options.epoch))) {
    check_plan(plan_, split_, options_);
  }

  std::int64_t size() const override { return position() + options_.rounds(std::ssize(order_) - dealt_); }
  std::int64_t position() const override { return options_.rounds(dealt_); }
  bool done() const override { return dealt_ == std::ssize(order_); }
  Bookmark bookmark() const override { return {dealt_}; }
  void seek(std::int64_t position) override { resume({position * options_.ranks}); }

  void resume(const Bookmark& bookmark) override {
    if (!bookmark.cursor.empty())
      warn(
          "the checkpoint is partway through a streamed epoch, so the rest has another order, and some "
          "samples will come twice or not at all; --streaming keeps the order");
    dealt_ = std::min(bookmark.batches, std::ssize(order_));
  }

  Batch next() override {
    const std::int64_t turn = dealt_ + options_.rank;
    resume({dealt_ + options_.ranks});
    return read_batch(split_,
                      turn < std::ssize(order_) ? plan_.batch(order_[turn]) : std::span<const SampleRef>());
  }

 private:
  Split split_;
  PassOptions options_;
  EpochPlan plan_;
  std::vector<std::size_t> order_;
  std::int64_t dealt_ = 0;
};

}  // namespace

std::unique_ptr<BatchStream> open_batches(Split split, const PassOptions& options) {
  if (split.is_streamed) return read_ahead(std::make_unique<StreamedBatches>(std::move(split), options));
  return std::make_unique<PlannedBatches>(std::move(split), options);
}

}  // namespace ckpt::train
