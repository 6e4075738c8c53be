#include "data/streamed_batches.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "data/plan_check.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

/// What Bookmark::cursor holds.
struct Cursor {
  std::int64_t windows = 0;
  std::int64_t index = 0;
  std::int64_t turn = 0;
  std::int64_t fingerprint = 0;

  std::vector<std::int64_t> numbers() const { return {windows, index, turn, fingerprint}; }

  static std::optional<Cursor> from(const std::vector<std::int64_t>& numbers) {
    if (numbers.size() != 4) return std::nullopt;
    const Cursor cursor{numbers[0], numbers[1], numbers[2], numbers[3]};
    const bool is_sound =
        cursor.windows > 0 && cursor.index >= 0 && cursor.index <= cursor.windows && cursor.turn >= 0;
    return is_sound ? std::optional(cursor) : std::nullopt;
  }

  /// The window that is as far into an epoch of `count` windows.
  std::int64_t index_among(std::int64_t count) const {
    if (count == windows) return index;
    return static_cast<std::int64_t>(static_cast<double>(index) / static_cast<double>(windows) *
                                     static_cast<double>(count));
  }
};

}  // namespace

StreamedBatches::StreamedBatches(Split split, const PassOptions& options)
    : split_(std::move(split)),
      options_(options),
      windows_(split_, options),
      window_(windows_.plan(0)),
      has_reported_skips_(!window_.plan.too_long.empty()) {
  check_plan(window_.plan, split_, options_);
}

std::int64_t StreamedBatches::size() const {
  return position() + options_.rounds((windows_.size() - index_) * window_.size() - turn_);
}

Batch StreamedBatches::next() {
  if (!upcoming_.valid() && index_ + 1 < windows_.size())
    upcoming_ = std::async(std::launch::async, &Windows::plan, &windows_, index_ + 1);

  Batch batch = read_batch(split_, {});
  for (std::int64_t rank = 0; rank < options_.ranks && !done(); ++rank) {
    if (rank == options_.rank) batch = read_batch(split_, window_.batch(turn_));
    ++turn_;
    ++dealt_;
    leave_spent_windows();
  }
  return batch;
}

void StreamedBatches::enter(std::int64_t index) {
  turn_ = 0;
  if (index == index_) return;
  std::future<Window> upcoming = std::move(upcoming_);
  const bool is_planned = upcoming.valid() && index == index_ + 1;
  index_ = index;
  window_ = {};
  if (done()) return;

  window_ = is_planned ? upcoming.get() : windows_.plan(index);
  if (!window_.plan.too_long.empty() && !std::exchange(has_reported_skips_, true))
    report_too_long(window_.plan, split_, options_);
}

void StreamedBatches::leave_spent_windows() {
  while (!done() && turn_ >= window_.size()) enter(index_ + 1);
}

Bookmark StreamedBatches::bookmark() const {
  return {dealt_, Cursor{windows_.size(), index_, turn_, window_.fingerprint}.numbers()};
}

void StreamedBatches::resume(const Bookmark& bookmark) {
  dealt_ = bookmark.batches;
  const std::optional<Cursor> cursor = Cursor::from(bookmark.cursor);
  if (cursor) {
    enter(cursor->index_among(windows_.size()));
  } else {
    enter(0);
    enter(std::min(dealt_ / window_.size(), windows_.size() - 1));
  }

  if (cursor && cursor->windows == windows_.size() && cursor->fingerprint == window_.fingerprint) {
    turn_ = cursor->turn;
  } else if (cursor) {
    warn(
        "the data, the seed or the limits of a batch have changed since the checkpoint, so the epoch goes on "
        "from about the same point, and some samples may come twice or not at all");
  } else if (dealt_ > 0) {
    warn(
        "the checkpoint is partway through an epoch that was not streamed, so the rest has another order, "
        "and some samples will come twice or not at all; --no-streaming keeps the order");
  }
  leave_spent_windows();
}

}  // namespace ckpt::train
