#pragma once

#include <QModelIndex>
#include <QSemaphore>
#include <QTemporaryDir>
#include <QTest>
#include <memory>

#include "app/main_window.h"

namespace ckpt::gui {

/// The base of the suites: a fresh window and an empty folder for each test, and a user's ways to use them.
class Driver : public QObject {
  Q_OBJECT

 public:
  using Factory = std::unique_ptr<QObject> (*)();
  static std::map<std::string, Factory>& suites();

  template <typename Suite>
  static bool enrol(const char* name) {
    return suites()
        .emplace(name, []() -> std::unique_ptr<QObject> { return std::make_unique<Suite>(); })
        .second;
  }

 protected:
  struct Exit {
    int status;
    QString errors;
  };

  /// Opens the files, and waits until all of them has been read.
  void open(const Workspace::Paths& paths);
  void settle();
  void press(const char* keys);
  void click(const char* name, QWidget* within = nullptr);
  void drop(const Workspace::Paths& paths);

  template <typename Widget = QWidget>
  Widget* find(const char* name, QWidget* within = nullptr) {
    auto* widget = dynamic_cast<Widget*>((within ? within : window.get())->findChild<QWidget*>(name));
    if (!widget) throw Error(std::string("no widget is named ") + name);
    return widget;
  }
  /// The texts of a widget's labels, joined by `|`.
  QString text_of(const char* name, QWidget* within = nullptr);
  static QStringList column_of(const QAbstractItemModel* model, int column, const QModelIndex& parent = {});

  std::filesystem::path temporary(const char* name) const;
  static std::filesystem::path fixture(const char* name);
  /// Weights with a tied name and a separate copy, and the state of an optimizer.
  std::filesystem::path write_sample(const char* name = "sample.pt", float shift = 0) const;
  static Tensor ramp(Shape shape, float start);
  /// Of a folder, the names and bytes of all that is in it.
  static QByteArray bytes_of(const std::filesystem::path& path);
  /// Runs a command line with the built programs on PATH, and with no display.
  Exit shell(const QString& command) const;

  std::unique_ptr<QTemporaryDir> folder;
  std::unique_ptr<MainWindow> window;

 private slots:
  void init();
  void cleanup();
};

/// Keeps new jobs from starting for as long as it lives, so that a test can act while they are pending.
class Holdup {
 public:
  Holdup();
  ~Holdup();

 private:
  int threads_;
  std::shared_ptr<QSemaphore> gate_ = std::make_shared<QSemaphore>();
};

}  // namespace ckpt::gui
