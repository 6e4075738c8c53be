#include "data/read_ahead.h"

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

namespace ckpt::train {
namespace {

constexpr std::size_t most_waiting = 16;

/// What a stream says of itself between two batches.
struct Standing {
  explicit Standing(const BatchStream& stream)
      : size(stream.size()), position(stream.position()), done(stream.done()), bookmark(stream.bookmark()) {}

  std::int64_t size;
  std::int64_t position;
  bool done;
  Bookmark bookmark;
};

class ReadAhead : public BatchStream {
 public:
  explicit ReadAhead(std::unique_ptr<BatchStream> source) : source_(std::move(source)), standing_(*source_) {}

  std::int64_t size() const override { return standing_.size; }
  std::int64_t position() const override { return standing_.position; }
  bool done() const override { return standing_.done; }
  Bookmark bookmark() const override { return standing_.bookmark; }

  Batch next() override {
    if (!reader_.joinable()) reader_ = std::jthread([this](const std::stop_token& stop) { read(stop); });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !waiting_.empty() || error_; });
    if (waiting_.empty()) std::rethrow_exception(error_);

    auto [batch, after] = std::move(waiting_.front());
    waiting_.pop_front();
    changed_.notify_all();
    standing_ = std::move(after);
    return std::move(batch);
  }

  void resume(const Bookmark& bookmark) override {
    stop_reading();
    source_->resume(bookmark);
    standing_ = Standing(*source_);
  }

  void seek(std::int64_t position) override {
    stop_reading();
    source_->seek(position);
    standing_ = Standing(*source_);
  }

 private:
  void read(const std::stop_token& stop) {
    try {
      while (!stop.stop_requested()) {
        Batch batch = source_->next();
        std::unique_lock lock(mutex_);
        waiting_.emplace_back(std::move(batch), Standing(*source_));
        changed_.notify_all();
        changed_.wait(lock, stop, [&] { return waiting_.size() < most_waiting; });
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      error_ = std::current_exception();
      changed_.notify_all();
    }
  }

  void stop_reading() {
    reader_ = {};
    waiting_.clear();
    error_ = nullptr;
  }

  /// Belongs to the reader while there is one.
  std::unique_ptr<BatchStream> source_;
  Standing standing_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::pair<Batch, Standing>> waiting_;
  std::exception_ptr error_;
  /// Last, so that it stops before the rest goes.
  std::jthread reader_;
};

}  // namespace

std::unique_ptr<BatchStream> read_ahead(std::unique_ptr<BatchStream> source) {
  return std::make_unique<ReadAhead>(std::move(source));
}

}  // namespace ckpt::train
