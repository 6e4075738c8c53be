#pragma once

#include <QObject>
#include <functional>
#include <memory>

#include "ckpt/progress.h"

class QThreadPool;

namespace ckpt::gui {

/// Runs library calls on another thread, one at a time, and hands their results to this one.
class Job : public QObject {
  Q_OBJECT

 public:
  using QObject::QObject;
  ~Job() override;

  /// Abandons the last call, runs `work(progress)`, and then `done(result)` on this thread.
  /// `work` may outlive the job, so it must own all that it uses.
  template <typename Work, typename Done>
  void start(const QString& title, Work work, Done done) {
    launch(title, [work = std::move(work), done = std::move(done)](Progress& progress) -> Delivery {
      return [result = work(progress), done] { done(result); };
    });
  }

  /// Stops the call and forgets it at once, even if it is in a step that cannot be interrupted.
  void abandon();
  /// Stops the call and waits to hear how it ended: for work that may already have changed something.
  void request_stop();

  bool is_running() const { return call_ != nullptr; }
  const QString& title() const { return title_; }
  Progress::Snapshot snapshot() const;

  /// As make_shared, for what takes long to destroy: a thread of the pool does that.
  template <typename Bulky, typename... Arguments>
  static std::shared_ptr<const Bulky> make_bulky(Arguments&&... arguments) {
    return {new Bulky(std::forward<Arguments>(arguments)...),
            [](const Bulky* bulky) { run_aside([bulky] { delete bulky; }); }};
  }

  static QThreadPool& pool();
  /// Lets abandoned calls clean up after themselves. Call it before the application ends.
  static void wait_for_all();

 signals:
  void running_changed();
  void failed(const QString& message);
  /// After request_stop(), if that came in time.
  void stopped();

 private:
  using Delivery = std::function<void()>;
  struct Call;

  static void run_aside(std::function<void()> work);
  void launch(const QString& title, std::function<Delivery(Progress&)> work);
  void release();

  std::shared_ptr<Call> call_;
  QString title_;
};

}  // namespace ckpt::gui
