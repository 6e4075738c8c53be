#include "runs/metric_curve.h"

#include <QPainter>
#include <algorithm>
#include <cmath>

#include "converters/run_text.h"
#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {

MetricCurve::MetricCurve() : Chart("Metric") { setMinimumSize(260, 180); }

void MetricCurve::show_run(const Run& run) {
  const ScoreCurve curve = score_curve(run);
  points_.clear();
  for (const auto& [x, save] : curve.points)
    points_.push_back({{x, save->metric->value}, shown(name_in(run, *save)), save->is_best});
  x_name_ = shown(curve.x_name);
  y_name_ = shown(describe_metric(run));
  update();
}

void MetricCurve::draw(QPainter& painter) {
  if (points_.empty())
    return draw_text(painter, rect(), "This run records no metric.", Qt::AlignHCenter, muted_colour());
  const auto range_of = [&](auto coordinate) {
    const auto [low, high] =
        std::ranges::minmax(points_, {}, [&](const Point& point) { return coordinate(point.at); });
    return std::pair(coordinate(low.at), coordinate(high.at));
  };
  const auto share_of = [](double value, std::pair<double, double> range) {
    return range.second > range.first ? (value / 2 - range.first / 2) / (range.second / 2 - range.first / 2)
                                      : 0.5;
  };
  const auto xs = range_of([](QPointF at) { return at.x(); });
  const auto ys = range_of([](QPointF at) { return at.y(); });
  const int line = line_height();
  const int margin = text_width("-0.0000000");
  const QRectF plot = QRectF(rect()).adjusted(margin + 12, 1.8 * line, -10, -line - 8);

  draw_text(painter, QRectF(0, 0, width(), line), y_name_, Qt::AlignLeft, muted_colour());
  for (const double share : {0.0, 0.5, 1.0}) {
    const double y = plot.bottom() - share * plot.height();
    painter.setPen(palette().color(QPalette::Mid));
    painter.drawLine(QLineF(plot.left(), y, plot.right(), y));
    draw_text(painter, QRectF(0, y - line / 2.0, margin, line),
              number_text(std::lerp(ys.first, ys.second, share)), Qt::AlignRight, muted_colour());
  }
  const QRectF below(plot.left(), plot.bottom() + 8, plot.width(), line);
  draw_text(painter, below, count_text(static_cast<std::uint64_t>(xs.first)), Qt::AlignLeft, muted_colour());
  draw_text(painter, below, x_name_, Qt::AlignHCenter, muted_colour());
  draw_text(painter, below, count_text(static_cast<std::uint64_t>(xs.second)), Qt::AlignRight,
            muted_colour());

  QPolygonF places;
  for (const Point& point : points_)
    places << QPointF(plot.left() + plot.width() * share_of(point.at.x(), xs),
                      plot.bottom() - plot.height() * share_of(point.at.y(), ys));
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(colours::blue, 2));
  painter.drawPolyline(places);
  painter.setPen(Qt::NoPen);
  for (qsizetype index = 0; const Point& point : points_) {
    const QPointF place = places[index++];
    const double radius = point.is_best ? 6 : 3.5;
    painter.setBrush(point.is_best ? colours::vermilion : colours::blue);
    painter.drawEllipse(place, radius, radius);
    add_hint(QRectF(place - QPointF(8, 8), QSizeF(16, 16)),
             point.name + '\n' + number_text(point.at.y()) + (point.is_best ? ", best" : ""));
  }
}

}  // namespace ckpt::gui
