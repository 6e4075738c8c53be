#pragma once

#include <QLabel>
#include <utility>
#include <vector>

class QBoxLayout;
class QHeaderView;
class QLineEdit;
class QPushButton;
class QScrollArea;
class QTextLayout;

namespace ckpt::gui {

/// Gives a widget the name by which tests and accessibility tools find it.
template <typename Object>
Object* named(const char* name, Object* object) {
  object->setObjectName(name);
  return object;
}

/// One line that is never taken for rich text.
QLabel* plain_label(const QString& text = {}, double scale = 1, QFont::Weight weight = QFont::Normal);
QLabel* muted(QLabel* label);
/// A button that triggers the action, and bears its text.
QPushButton* button_for(QAction* action);
/// A path as the text of a button or menu item: not too long, and with no `&` taken for a mnemonic.
QString path_caption(const QString& path, const QFontMetrics& metrics);
/// A box for a Filter's words. Ctrl+F finds it by its name.
QLineEdit* filter_box(const QString& placeholder);
/// Scrolls up and down only.
QScrollArea* scrolling(QWidget* content);
/// Gives the first column the room that the others leave, but never too little for a name.
void fill_with_first_column(QHeaderView* header);
/// Deletes all that is in the layout.
void clear(QLayout* layout);

/// Plain text that wraps, even within a long name, and so never widens its window.
class Paragraph : public QLabel {
 public:
  explicit Paragraph(const QString& text = {});

  /// Takes up no room while the text is empty.
  void show_text(const QString& text);

  int heightForWidth(int width) const override;
  QSize sizeHint() const override;
  QSize minimumSizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  int lay_out(QTextLayout& lines, int width) const;
};

/// A rounded panel with a heading.
class Card : public QWidget {
 public:
  explicit Card(const QString& title = {});

  /// The row of the title, which has room for controls at its end.
  QBoxLayout* heading() const { return heading_; }
  QBoxLayout* body() const { return body_; }

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QBoxLayout* heading_;
  QBoxLayout* body_;
};

/// A tinted strip for an error or a warning. Hidden while it has nothing to say.
class Banner : public QWidget {
 public:
  Banner(const QColor& tint, bool dismissable);

  void show_text(const QString& text);
  QString text() const { return message_->text(); }

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QColor tint_;
  Paragraph* message_;
};

/// Names and their values, in two columns.
class FactList : public QWidget {
 public:
  using Facts = std::vector<std::pair<QString, QString>>;

  FactList();
  void show_facts(const Facts& facts);
};

}  // namespace ckpt::gui
