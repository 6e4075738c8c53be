#include "support/job.h"

#include <malloc.h>

#include <QCoreApplication>
#include <QThreadPool>

#include "support/text.h"

namespace ckpt::gui {

struct Job::Call {
  Progress progress;
  /// Null once nobody waits for the result. Only the job's own thread touches it.
  Job* owner = nullptr;
};

Job::~Job() { release(); }

QThreadPool& Job::pool() {
  struct Pool : QThreadPool {
    Pool() {
      // More than there may be cores, so that abandoned calls cannot hold up new ones.
      setMaxThreadCount(16);
      // What one thread frees is then of use to the next, and lists that have grown leave no blocks behind.
      ::mallopt(M_ARENA_MAX, 1);
      ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
    }
  };
  static Pool threads;
  return threads;
}

void Job::wait_for_all() {
  pool().waitForDone();
  QCoreApplication::sendPostedEvents(&pool());
  pool().waitForDone();  // for the bulky results that nobody took
}

void Job::run_aside(std::function<void()> work) { pool().start(std::move(work)); }

void Job::launch(const QString& title, std::function<Delivery(Progress&)> work) {
  release();
  title_ = title;
  call_ = std::make_shared<Call>();
  call_->owner = this;
  pool().start([this, call = call_, work = std::move(work)] {
    // `this` may be gone by now. A delivery runs only if it is not.
    Delivery delivery;
    try {
      delivery = work(call->progress);
    } catch (const Cancelled&) {
      delivery = [this] { emit stopped(); };
    } catch (const std::exception& error) {
      delivery = [this, message = shown(error.what())] { emit failed(message); };
    }
    QMetaObject::invokeMethod(&pool(), [call, delivery = std::move(delivery)] {
      Job* const job = call->owner;
      if (!job) return;
      job->release();
      delivery();
      emit job->running_changed();
    });
  });
  emit running_changed();
}

void Job::release() {
  if (!call_) return;
  call_->progress.cancel();
  call_->owner = nullptr;
  call_.reset();
}

void Job::abandon() {
  if (!call_) return;
  release();
  emit running_changed();
}

void Job::request_stop() {
  if (call_) call_->progress.cancel();
}

Progress::Snapshot Job::snapshot() const { return call_ ? call_->progress.snapshot() : Progress::Snapshot(); }

}  // namespace ckpt::gui
