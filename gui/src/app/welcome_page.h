#pragma once

#include <QWidget>

class QBoxLayout;

namespace ckpt::gui {

/// What the window shows while nothing is open.
class WelcomePage : public QWidget {
  Q_OBJECT

 public:
  WelcomePage(QAction* open_file, QAction* open_folder);
  void show_recent(const QStringList& paths);

 signals:
  void recent_chosen(const QString& path);

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QBoxLayout* recent_;
};

}  // namespace ckpt::gui
