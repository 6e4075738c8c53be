#pragma once

#include <QWidget>

class QBoxLayout;

namespace ckpt::gui {

/// What the window shows while nothing is open.
class WelcomePage : public QWidget {
  Q_OBJECT

 public:
  /// Each of the ways to open something gets a button.
  explicit WelcomePage(const QList<QAction*>& ways);
  void show_recent(const QStringList& paths);

 signals:
  void recent_chosen(const QString& path);

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QBoxLayout* recent_;
};

}  // namespace ckpt::gui
