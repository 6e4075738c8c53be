#include "charts/bar_chart.h"

#include <QPainter>
#include <cmath>

namespace ckpt::gui {

void BarChart::show_bars(std::vector<Bar> bars, const QString& footnote) {
  bars_ = std::move(bars);
  footnote_ = footnote;
  setMinimumHeight(static_cast<int>(bars_.size() + !footnote_.isEmpty()) * (fontMetrics().height() + 2));
  update();
}

void BarChart::draw(QPainter& painter) {
  if (bars_.empty()) {
    draw_text(painter, rect(), footnote_, Qt::AlignHCenter, muted_colour());
    return;
  }
  int name_width = 0;
  int value_width = 0;
  double largest = 0;
  for (const Bar& bar : bars_) {
    name_width = std::max(name_width, text_width(bar.name));
    value_width = std::max(value_width, text_width(bar.value_text));
    if (std::isfinite(bar.value)) largest = std::max(largest, bar.value);
  }
  name_width = std::min(name_width, width() / 2);
  constexpr int gap = 8;
  const int room = width() - name_width - value_width - 2 * gap;
  const int rows = static_cast<int>(bars_.size() + !footnote_.isEmpty());
  const int row_height = std::min(height() / rows, line_height() + 6);

  QRectF row(0, 0, width(), row_height);
  for (const Bar& bar : bars_) {
    const double share = !std::isfinite(bar.value) ? 1 : largest > 0 ? bar.value / largest : 0;
    const QRectF box(name_width + gap, row.y() + 3, std::max(1.0, share * room), row_height - 6);
    // Layers differ in the ends of their names.
    draw_text(painter, QRectF(0, row.y(), name_width, row_height),
              fontMetrics().elidedText(bar.name, Qt::ElideLeft, name_width - 1));
    painter.fillRect(box, bar.colour);
    draw_text(painter, row.adjusted(box.right() + gap - 2, 0, 0, 0), bar.value_text, Qt::AlignLeft,
              muted_colour());
    add_hint(row, bar.name + '\n' + bar.hint);
    row.translate(0, row_height);
  }
  draw_text(painter, row, footnote_, Qt::AlignLeft, muted_colour());
}

}  // namespace ckpt::gui
