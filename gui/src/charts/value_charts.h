#pragma once

#include <QImage>

#include "charts/chart.h"
#include "ckpt/preview.h"

namespace ckpt::gui {

class HistogramChart : public Chart {
 public:
  HistogramChart();
  void show_preview(const Preview& preview);
  void set_logarithmic(bool logarithmic);

 protected:
  void draw(QPainter& painter) override;

 private:
  std::vector<std::uint64_t> counts_;
  double low_ = 0;
  double high_ = 0;
  bool logarithmic_ = false;
};

class HeatMapChart : public Chart {
 public:
  HeatMapChart();
  void show_preview(const Preview& preview);

 protected:
  void draw(QPainter& painter) override;
  QString hint_at(const QPointF& point) const override;

 private:
  QRect map_area() const;

  HeatMap map_;
  QImage image_;
  double low_ = 0;
  double high_ = 0;
  bool has_holes_ = false;
};

}  // namespace ckpt::gui
