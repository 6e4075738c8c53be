#include "remote/background.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "ckpt/input_progress.h"

namespace ckpt::remote {
namespace {

class Workers {
 public:
  const pid_t process = ::getpid();

  void add(std::function<void()> task) {
    constexpr std::size_t most_threads = 10;  // as AWS's clients have
    const std::lock_guard lock(mutex_);
    if (progress_.cancelled()) return;
    tasks_.push_back(std::move(task));
    if (threads_.size() < most_threads)
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    added_.notify_one();
  }

  void stop() {
    std::vector<std::jthread> joined_on_return;
    const std::lock_guard lock(mutex_);
    progress_.cancel();
    tasks_.clear();
    joined_on_return.swap(threads_);
  }

 private:
  void work(const std::stop_token& stop) {
    const InputProgress watch(progress_);
    for (std::unique_lock lock(mutex_); added_.wait(lock, stop, [&] { return !tasks_.empty(); });
         lock.lock()) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  Progress progress_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

/// Never freed, since a forked process has its parent's without their threads, and can only leave them be.
std::atomic<Workers*> newest_workers = nullptr;

/// Before the TLS library's own handler, which was registered earlier, frees what a transfer uses.
void stop_workers() {
  if (newest_workers.load()->process == ::getpid()) newest_workers.load()->stop();
}

}  // namespace

void in_background(std::function<void()> task) {
  Workers* workers = newest_workers;
  if (!workers || workers->process != ::getpid()) {
    if (auto fresh = std::make_unique<Workers>();
        newest_workers.compare_exchange_strong(workers, fresh.get())) {
      workers = fresh.release();
      std::atexit(stop_workers);
    }
  }
  workers->add(std::move(task));
}

}  // namespace ckpt::remote
