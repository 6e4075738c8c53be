#pragma once

#include <QImage>

#include "charts/chart.h"
#include "ckpt/preview.h"

namespace ckpt::gui {

/// How one tensor's values are spread, or those of two, of which the first is an outline over the second.
class HistogramChart : public Chart {
 public:
  using Counts = std::vector<std::uint64_t>;

  HistogramChart();
  void show_preview(const Preview& preview);
  /// They share their bins, and at least one is there.
  void show_pair(const std::optional<Preview>& before, const std::optional<Preview>& after);
  /// A check box that makes the counts' scale logarithmic.
  QWidget* scale_box();

  const Counts& bars() const { return bars_; }
  const Counts& outline() const { return outline_; }

 protected:
  void draw(QPainter& painter) override;

 private:
  std::size_t bin_count() const { return std::max(bars_.size(), outline_.size()); }
  int x_of(std::size_t bin) const;
  QString describe_bin(std::size_t bin) const;
  void draw_axis(QPainter& painter, const QRectF& axis) const;
  void draw_legend(QPainter& painter) const;

  Counts bars_;
  Counts outline_;
  double low_ = 0;
  double high_ = 0;
  bool is_pair_ = false;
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
