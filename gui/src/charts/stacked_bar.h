#pragma once

#include <cstdint>

#include "charts/chart.h"

namespace ckpt::gui {

/// One bar that divides a whole into its parts, over a legend with their sizes.
class StackedBar : public Chart {
 public:
  struct Part {
    QString name;
    QString remark;
    std::uint64_t bytes = 0;
    QColor colour;
  };

  using Chart::Chart;
  /// If there are too many to tell apart, the smallest become one.
  void show_parts(std::vector<Part> parts);

 protected:
  void draw(QPainter& painter) override;

 private:
  void draw_legend(QPainter& painter);

  std::vector<Part> parts_;
  std::uint64_t total_ = 0;
};

}  // namespace ckpt::gui
