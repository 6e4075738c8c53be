// Drives the real window for bench/gui.py, and prints a line at each moment that it wants to time.
// usage: ckpt_gui_probe FILE [FILE] -- [TEXT...]
// Each TEXT is typed into the filter of the tree, or with two files of the comparison, and erased again.
// Then its rows are sorted by each column.

#include <QApplication>
#include <QElapsedTimer>
#include <QHeaderView>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <QTabWidget>
#include <QTableView>
#include <QThread>
#include <QTreeView>
#include <ctime>
#include <fstream>
#include <iostream>

#include "app/main_window.h"
#include "support/job.h"

namespace {

using ckpt::gui::MainWindow;

/// Finds the event that took the window's thread longest, in processor time.
class TimedApplication : public QApplication {
 public:
  using QApplication::QApplication;

  bool notify(QObject* receiver, QEvent* event) override {
    if (QThread::currentThread() != thread() || is_timing_) return QApplication::notify(receiver, event);
    is_timing_ = true;
    const std::int64_t start = thread_nanoseconds();
    const bool is_handled = QApplication::notify(receiver, event);
    longest_ = std::max(longest_, thread_nanoseconds() - start);
    is_timing_ = false;
    return is_handled;
  }

  /// In nanoseconds, since the last call.
  std::int64_t take_longest() { return std::exchange(longest_, 0); }

 private:
  static std::int64_t thread_nanoseconds() {
    timespec time{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }

  bool is_timing_ = false;
  std::int64_t longest_ = 0;
};

/// Lets the views lay themselves out, and then paints the whole window.
void paint(MainWindow& window) {
  QApplication::processEvents();
  window.repaint();
}

void wait_while(const std::function<bool()>& condition) {
  while (condition()) QApplication::processEvents(QEventLoop::WaitForMoreEvents);
}

void settle(MainWindow& window) {
  wait_while([&] { return window.is_busy(); });
  paint(window);
}

void sort_by_each_column(MainWindow& window) {
  QHeaderView* header = window.workspace().comparison()
                            ? window.findChild<QTableView*>("tensor_changes")->horizontalHeader()
                            : window.findChild<QTreeView*>("tree")->header();
  for (int column = 0; column < header->count(); ++column) {
    // As an event, so that it is timed.
    QMetaObject::invokeMethod(
        header, [=] { header->setSortIndicator(column, Qt::AscendingOrder); }, Qt::QueuedConnection);
    QApplication::processEvents();
    settle(window);
  }
}

void type_and_erase(MainWindow& window, const QString& text) {
  const QWidget* page = window.findChild<QTabWidget*>("tabs")->currentWidget();
  auto* filter = page->findChild<QLineEdit*>("filter");
  const auto* table = page->findChild<QTableView*>("tensor_changes");
  const auto press = [&](int key, const QString& letter) {
    QElapsedTimer timer;
    timer.start();
    QKeyEvent event(QEvent::KeyPress, key, {}, letter);
    QApplication::sendEvent(filter, &event);
    settle(window);
    std::cout << "key\t" << timer.nsecsElapsed() << '\t'
              << (table ? QString::number(table->model()->rowCount())
                        : page->findChild<QLabel*>("tally")->text())
                     .toStdString()
              << '\n';
  };
  for (const QChar letter : text) press(Qt::Key_unknown, letter);
  for (qsizetype left = text.size(); left > 0; --left) press(Qt::Key_Backspace, {});
}

/// The peak that wait4() reports would include that of the process that started this one.
void print_peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> word) std::cout << "peak_kib\t" << word << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  TimedApplication application(argc, argv);
  const QStringList arguments = QApplication::arguments();
  const qsizetype dashes = arguments.indexOf("--");
  if (dashes < 2) qFatal("usage: ckpt_gui_probe FILE [FILE] -- [TEXT...]");
  int status = 0;
  {
    MainWindow window;
    QObject::connect(&window, &MainWindow::failed, [&](const QString& message) {
      std::cerr << message.toStdString() << '\n';
      status = 2;
    });
    window.open({argv + 1, argv + dashes});
    window.show();
    application.take_longest();  // of building the window, which no file has a part in
    wait_while([&] { return window.is_busy() && !window.workspace().current(); });
    paint(window);
    std::cout << "overview\n" << std::flush;
    settle(window);
    std::cout << "findings\n" << std::flush;

    if (!window.workspace().comparison()) window.show_view(ckpt::gui::View::explore);
    paint(window);
    for (const QString& text : arguments.mid(dashes + 1)) type_and_erase(window, text);
    sort_by_each_column(window);
    std::cout << "stall\t" << application.take_longest() << '\n';
  }
  ckpt::gui::Job::wait_for_all();
  print_peak_memory();
  return status;
}
