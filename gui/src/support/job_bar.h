#pragma once

#include <QTimer>
#include <QWidget>
#include <vector>

class QLabel;
class QProgressBar;

namespace ckpt::gui {

class Job;

/// The progress of the first of some jobs that is running, with a button to cancel. Hidden while none is.
class JobBar : public QWidget {
  Q_OBJECT

 public:
  explicit JobBar(std::vector<Job*> jobs);

 signals:
  void cancel_requested();

 private:
  void refresh();

  std::vector<Job*> jobs_;
  QLabel* label_;
  QProgressBar* bar_;
  QTimer timer_;
};

}  // namespace ckpt::gui
