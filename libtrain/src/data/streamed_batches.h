#pragma once

#include <future>

#include "data/batch_stream.h"
#include "data/windows.h"

namespace ckpt::train {

/// Goes through an epoch a window at a time, while another thread plans the next window. All ranks plan the
/// same windows, from the lengths alone, and each reads the tokens of its own batches only.
class StreamedBatches : public BatchStream {
 public:
  /// Throws if the first window has no batch.
  StreamedBatches(Split split, const PassOptions& options);

  std::int64_t size() const override;
  std::int64_t position() const override { return options_.rounds(dealt_); }
  bool done() const override { return index_ == windows_.size(); }
  Batch next() override;

  Bookmark bookmark() const override;
  void resume(const Bookmark& bookmark) override;
  void seek(std::int64_t position) override { resume({position * options_.ranks}); }

 private:
  /// Goes to the start of a window, or to the end of the epoch.
  void enter(std::int64_t index);
  void leave_spent_windows();

  Split split_;
  PassOptions options_;
  Windows windows_;
  /// The window of this number, and the one after it.
  std::int64_t index_ = 0;
  Window window_;
  std::future<Window> upcoming_;
  /// The batches that all ranks together have had, of the window and of the epoch.
  std::int64_t turn_ = 0;
  std::int64_t dealt_ = 0;
  bool has_reported_skips_;
};

}  // namespace ckpt::train
