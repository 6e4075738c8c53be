#pragma once

#include <QWidget>
#include <utility>
#include <vector>

namespace ckpt::gui {

class Card;

/// A picture that draws itself the same way on the screen, into a PNG and into an SVG.
class Chart : public QWidget {
  Q_OBJECT

 public:
  explicit Chart(const QString& title);

  /// As SVG or PNG, by the extension. Throws Error.
  void save(const QString& path);
  /// Asks where to save it, and reports a failure.
  void save_interactively();

  /// A button that saves it.
  QWidget* save_button();
  /// A card with its title, that button, and `content`, which is the chart or something around it.
  Card* in_card(QWidget* content = nullptr);

 protected:
  virtual void draw(QPainter& painter) = 0;
  /// The tooltip at a point. By default, the last hint that draw() added there.
  virtual QString hint_at(const QPointF& point) const;
  void add_hint(const QRectF& area, const QString& text);

  /// One line, elided to fit. An invalid colour means that of text.
  void draw_text(QPainter& painter, const QRectF& box, const QString& text,
                 Qt::Alignment side = Qt::AlignLeft, const QColor& colour = {}) const;
  QColor muted_colour() const { return palette().color(QPalette::PlaceholderText); }
  int text_width(const QString& text) const { return fontMetrics().horizontalAdvance(text) + 2; }
  int line_height() const { return fontMetrics().height() + 4; }

  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;

 private:
  void draw_on_page(QPaintDevice& device);
  QImage to_image();

  std::vector<std::pair<QRectF, QString>> hints_;
};

}  // namespace ckpt::gui
