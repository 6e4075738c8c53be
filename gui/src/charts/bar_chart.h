#pragma once

#include "charts/chart.h"

namespace ckpt::gui {

/// A labelled horizontal bar for each of some values, from zero.
class BarChart : public Chart {
 public:
  struct Bar {
    QString name;
    /// One that is not finite fills its row.
    double value = 0;
    QString value_text;
    QString hint;
    QColor colour;
  };

  using Chart::Chart;
  /// Of more than `most` bars, shows the largest, in their order, and says so.
  void show_bars(std::vector<Bar> bars, std::size_t most, const QString& if_empty);

 protected:
  void draw(QPainter& painter) override;

 private:
  std::vector<Bar> bars_;
  QString footnote_;
};

}  // namespace ckpt::gui
