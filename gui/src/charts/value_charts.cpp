#include "charts/value_charts.h"

#include <QCheckBox>
#include <QPainter>
#include <cmath>
#include <limits>

#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

/// Where `value` lies from `low` (0) to `high` (1). Halved first, since the range itself may overflow.
double position_of(double value, double low, double high) {
  const double range = high / 2 - low / 2;
  return range > 0 ? (value / 2 - low / 2) / range : 0.5;
}

}  // namespace

HistogramChart::HistogramChart() : Chart("Histogram") { setMinimumHeight(6 * line_height()); }

void HistogramChart::show_preview(const Preview& preview) {
  show_pair(std::nullopt, preview);
  is_pair_ = false;
}

void HistogramChart::show_pair(const std::optional<Preview>& before, const std::optional<Preview>& after) {
  outline_ = before ? before->histogram : Counts();
  bars_ = after ? after->histogram : Counts();
  low_ = (after ? after : before)->low;
  high_ = (after ? after : before)->high;
  is_pair_ = true;
  update();
}

QWidget* HistogramChart::scale_box() {
  auto* box = new QCheckBox("Log scale");
  connect(box, &QCheckBox::toggled, this, [this](bool logarithmic) {
    logarithmic_ = logarithmic;
    update();
  });
  return box;
}

int HistogramChart::x_of(std::size_t bin) const {
  return bin_count() == 1 ? width() / 2 + (bin == 0 ? -6 : 6) : qRound(width() * fraction(bin, bin_count()));
}

QString HistogramChart::describe_bin(std::size_t bin) const {
  const auto edge = [&](std::size_t at) {
    return number_text(std::lerp(low_, high_, fraction(at, bin_count())));
  };
  QString text = QString("From %1 to %2").arg(edge(bin), edge(bin + 1));
  if (!outline_.empty()) text += '\n' + count_text(outline_[bin], "value") + " before";
  if (!bars_.empty()) text += '\n' + count_text(bars_[bin], "value") + (is_pair_ ? " after" : "");
  return text;
}

void HistogramChart::draw(QPainter& painter) {
  if (bin_count() == 0) {
    draw_text(painter, rect(), "No value is finite.", Qt::AlignHCenter, muted_colour());
    return;
  }
  const int top = is_pair_ ? line_height() + 2 : 0;
  const QRectF axis(0, height() - line_height(), width(), line_height());
  const auto measure = [&](std::uint64_t count) {
    return logarithmic_ ? std::log1p(count) : static_cast<double>(count);
  };
  std::uint64_t tallest = 1;
  for (const Counts* counts : {&bars_, &outline_}) {
    if (!counts->empty()) tallest = std::max(tallest, std::ranges::max(*counts));
  }
  const auto y_of = [&](std::uint64_t count) {
    // Even one outlier among millions leaves a mark.
    return axis.top() -
           (count == 0 ? 0 : std::max(2.0, (axis.top() - top) * measure(count) / measure(tallest)));
  };
  QPolygonF steps;
  for (std::size_t bin = 0; bin < bin_count(); ++bin) {
    const QRectF column(x_of(bin), top, x_of(bin + 1) - x_of(bin), axis.top() - top);
    if (!bars_.empty()) painter.fillRect(column.adjusted(0, y_of(bars_[bin]) - top, -1, 0), colours::blue);
    if (!outline_.empty())
      steps << QPointF(column.left(), y_of(outline_[bin])) << QPointF(column.right(), y_of(outline_[bin]));
    add_hint(column, describe_bin(bin));
  }
  draw_axis(painter, axis);
  painter.setPen(QPen(colours::orange, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  painter.drawPolyline(steps);
  if (is_pair_) draw_legend(painter);
}

void HistogramChart::draw_axis(QPainter& painter, const QRectF& axis) const {
  painter.fillRect(QRectF(0, axis.top(), width(), 1), palette().mid());
  if (bin_count() == 1) {
    draw_text(painter, axis, number_text(low_), Qt::AlignHCenter, muted_colour());
    return;
  }
  draw_text(painter, axis, number_text(low_), Qt::AlignLeft, muted_colour());
  draw_text(painter, axis, number_text(high_), Qt::AlignRight, muted_colour());
  const double zero = width() * position_of(0, low_, high_);
  if (const int clearance = text_width("-0.0000000"); zero > clearance && zero < width() - clearance)
    draw_text(painter, QRectF(zero - 10, axis.top(), 20, axis.height()), "0", Qt::AlignHCenter,
              muted_colour());
}

void HistogramChart::draw_legend(QPainter& painter) const {
  QRect room(0, 0, width(), line_height());
  const int middle = room.center().y();
  if (!outline_.empty()) {
    painter.fillRect(0, middle, 12, 2, colours::orange);
    draw_text(painter, room.adjusted(17, 0, 0, 0), "Before", Qt::AlignLeft, muted_colour());
    room.setLeft(text_width("Before") + 30);
  }
  if (bars_.empty()) return;
  painter.fillRect(room.x(), middle - 4, 10, 10, colours::blue);
  draw_text(painter, room.adjusted(15, 0, 0, 0), "After", Qt::AlignLeft, muted_colour());
}

HeatMapChart::HeatMapChart() : Chart("Heat map") { setMinimumHeight(7 * line_height()); }

void HeatMapChart::show_preview(const Preview& preview) {
  map_ = preview.heat_map;
  low_ = high_ = std::numeric_limits<double>::quiet_NaN();
  for (const double cell : map_.cells) {
    low_ = std::fmin(low_, cell);
    high_ = std::fmax(high_, cell);
  }
  has_holes_ = preview.statistics.nans + preview.statistics.infinities > 0;
  image_ = QImage(static_cast<int>(map_.columns), static_cast<int>(map_.rows), QImage::Format_RGB32);
  auto cell = map_.cells.begin();
  for (int y = 0; y < image_.height(); ++y) {
    for (int x = 0; x < image_.width(); ++x, ++cell)
      image_.setPixelColor(x, y,
                           std::isnan(*cell) ? Qt::white : colours::ramp(position_of(*cell, low_, high_)));
  }
  update();
}

QRect HeatMapChart::map_area() const {
  const int room = height() - 2 * line_height() - 4;
  return {0, 0, width(), std::min(room, image_.height() * 2 * line_height())};
}

void HeatMapChart::draw(QPainter& painter) {
  if (image_.isNull()) return;
  // Enlarged here, or a viewer of the SVG would blur the cells.
  painter.drawImage(map_area(), image_.scaled(map_area().size() * 2));

  const QRectF scale(0, map_area().height() + 4, width(), line_height());
  const QString low = number_text(low_);
  const QString high = number_text(high_);
  const QRectF strip = scale.adjusted(text_width(low) + 6, 6, -text_width(high) - 6, -6);
  QLinearGradient gradient(strip.topLeft(), strip.topRight());
  for (const double stop : {0.0, 0.25, 0.5, 0.75, 1.0}) gradient.setColorAt(stop, colours::ramp(stop));
  painter.fillRect(strip, gradient);
  draw_text(painter, scale, low, Qt::AlignLeft, muted_colour());
  draw_text(painter, scale, high, Qt::AlignRight, muted_colour());
  const QString meaning = map_.pooled ? "RMS of each block" : "One value a cell";
  draw_text(painter, scale.translated(0, line_height()),
            meaning + (has_holes_ ? "; white is not finite" : ""), Qt::AlignHCenter, muted_colour());
}

QString HeatMapChart::hint_at(const QPointF& point) const {
  const QRect area = map_area();
  if (!area.contains(point.toPoint())) return {};
  const std::size_t row = point.toPoint().y() * map_.rows / area.height();
  const std::size_t column = point.toPoint().x() * map_.columns / area.width();
  const QString value = number_text(map_.cells[row * map_.columns + column]);
  return map_.pooled ? "Root mean square " + value : QString("[%1, %2] = %3").arg(row).arg(column).arg(value);
}

}  // namespace ckpt::gui
