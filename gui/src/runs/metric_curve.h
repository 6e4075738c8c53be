#pragma once

#include "charts/chart.h"
#include "converters/runs.h"

namespace ckpt::gui {

/// A run's metric at each of its saves, with the best marked.
class MetricCurve : public Chart {
 public:
  struct Point {
    QPointF at;
    QString name;
    bool is_best = false;
  };

  MetricCurve();

  void show_run(const Run& run);
  const std::vector<Point>& points() const { return points_; }

 protected:
  void draw(QPainter& painter) override;

 private:
  std::vector<Point> points_;
  QString x_name_;
  QString y_name_;
};

}  // namespace ckpt::gui
